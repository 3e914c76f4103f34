"""How a learner's state becomes each kind of data."""

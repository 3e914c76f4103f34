"""The category-learning task: its trials, their reader and designs, and its kind of model."""

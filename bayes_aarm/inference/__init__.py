"""One subject's posterior or score, and selection among models."""

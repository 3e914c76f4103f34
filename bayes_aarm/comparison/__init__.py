"""Which model fits: scores for each subject and model, and selection across subjects."""

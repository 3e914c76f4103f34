"""The default sampler: annealing, a ladder of temperatures, and the moves on it."""

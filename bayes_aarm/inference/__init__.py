"""Posteriors and scores, their checks, and selection among models."""

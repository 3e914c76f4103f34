"""Normalisation models of decoy effects."""

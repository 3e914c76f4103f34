"""Normalisation models of decoy effects (Dumbalska, Li, Tsetsos & Summerfield 2020)."""

"""Choices among two options and a decoy."""

"""The Adaptive Attention Representation Model."""

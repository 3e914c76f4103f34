"""How people share parameters: not at all, wholly, or through a population with effects."""

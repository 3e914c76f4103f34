"""Tasks that a user describes by their options and columns."""

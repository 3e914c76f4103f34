"""Many fits into a folder."""

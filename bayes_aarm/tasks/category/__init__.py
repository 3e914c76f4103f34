"""Category learning."""

"""What draws say: diagnostics, modes and the evidence."""

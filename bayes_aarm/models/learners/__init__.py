"""What turns a learning rule into a model: compiling it, and adding observations."""

"""The `aarm` command: arguments, progress and messages. It does no statistics."""

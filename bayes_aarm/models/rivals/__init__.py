"""The models that AARM is compared with. docs/rivals.md has their equations."""

"""The models that AARM is compared with. docs/models/rivals.md has their equations."""

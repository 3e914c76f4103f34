"""Figures. They are made without pyplot, so they need no display and leave no state behind."""

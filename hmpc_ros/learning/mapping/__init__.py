"""Finds out whether the place matters, and where."""

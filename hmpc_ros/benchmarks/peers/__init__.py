"""Other tools, set to the same problems."""

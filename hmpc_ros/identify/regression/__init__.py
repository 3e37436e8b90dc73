"""The search for a few terms that explain the log."""

"""The candidate terms, and their filtered columns."""

"""Learning from samples that are all at hand."""

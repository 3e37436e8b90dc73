"""Learning in flight, sample by sample."""

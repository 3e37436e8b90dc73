"""Samples, the batch fit, timing and the gate, which online/, batch/ and fitting/ share."""

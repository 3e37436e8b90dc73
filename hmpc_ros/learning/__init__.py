"""Samples, training, and the gate that admits a new model."""

"""Predictions half a second ahead, from the past and the commands alone."""

"""Tracking error, and the accuracy of discovered equations."""

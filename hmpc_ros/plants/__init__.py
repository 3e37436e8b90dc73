"""Simulated vehicles, their air and their faults."""

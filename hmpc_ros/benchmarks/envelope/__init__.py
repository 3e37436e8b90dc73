"""Flights at the edge of what a vehicle can do."""

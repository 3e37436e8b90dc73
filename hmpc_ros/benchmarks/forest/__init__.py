"""Flights through random forests, with obstacles that move."""

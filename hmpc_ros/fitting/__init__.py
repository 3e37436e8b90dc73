"""Fitting a vehicle to recorded flights: its timing, its constants, then a residual."""

"""Flights behind PX4 and ArduPilot, in their own simulators and beside their own position controllers."""

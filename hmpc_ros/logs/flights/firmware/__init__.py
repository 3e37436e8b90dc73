"""What the logs of PX4 and of ArduPilot mean."""

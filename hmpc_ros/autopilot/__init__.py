"""Flying behind PX4 or ArduPilot, over MAVLink."""

"""All that lies between a command and its effect: delay, lag and an autopilot's rate loop."""

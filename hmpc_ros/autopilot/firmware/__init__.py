"""What differs between the autopilots."""

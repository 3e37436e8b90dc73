"""What a flight writes: its folder, its bag and its state log."""

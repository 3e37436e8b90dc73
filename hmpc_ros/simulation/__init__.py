"""Plants, the in-process closed loop and episodic experiments."""

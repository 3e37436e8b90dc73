"""The graph of processes, and the two ways to start it."""

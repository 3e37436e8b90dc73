"""The nodes as a whole, in their own processes: round trips, CPU time, floods and memory."""

"""Step times and latency."""

"""What is added to a system's accelerations, and the model file."""

"""Model predictive control that learns what its model gets wrong."""

"""`hmpc fit`: a vehicle's constants and residual, from recorded flights."""

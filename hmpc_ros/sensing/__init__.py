"""What the states say: which to believe, and whether the vehicle is free and obeys. Control and learning share it."""

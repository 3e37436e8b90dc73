"""A vehicle's flight, from the columns of any log."""

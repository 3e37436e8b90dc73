"""`controller:=ipopt`: the full nonlinear program."""

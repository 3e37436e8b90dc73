"""`controller:=casadi`: a Gauss-Newton real-time iteration."""

"""`controller:=cem`: the cross-entropy method."""

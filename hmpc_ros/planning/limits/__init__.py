"""The inequality constraints of a plan: limits on the state, and walls around its path."""

"""The optimal control problem, its cost, and the planners that solve it."""

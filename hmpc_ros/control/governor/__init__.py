"""Keeps the cost and the setpoints from pressing a plan against a limit.

A plan that is pressed against a limit answers every error at once, and any delay then sets the vehicle swinging. So
the tracking cost, whose gains leave a margin, is aimed at the edge of what is allowed. The constraints catch the rest.
"""

"""Equation discovery, beside PySINDy."""

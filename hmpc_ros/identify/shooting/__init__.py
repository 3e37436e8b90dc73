"""Refinement by multiple shooting: the equations are fitted to the samples themselves, and not to their derivatives."""

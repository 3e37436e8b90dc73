"""Each system's dynamics, written once in CasADi."""

"""The equations that were found: their notation, meaning and validation."""

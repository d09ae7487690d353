"""Reversible jump for an unknown number of parts (Green 1995), found from a model's addresses."""

"""Optimisation of a model's density, and normal approximations to it."""

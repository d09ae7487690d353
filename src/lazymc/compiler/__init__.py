"""Specialises a subset of Python to machine code. It knows nothing of probability."""

"""Kept draws, and the values and quantities that are made from them."""

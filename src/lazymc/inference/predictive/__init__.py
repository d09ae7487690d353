"""Runs a model again on the draws of a fit: to simulate its observations, or to score them."""

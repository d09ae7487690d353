"""Blocked and collapsed Gibbs sampling of discrete choices, on a factor graph found from runs."""

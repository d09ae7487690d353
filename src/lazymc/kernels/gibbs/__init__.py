"""Blocked and collapsed Gibbs sampling of discrete choices."""

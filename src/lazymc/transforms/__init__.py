"""Rewrites of a model that keep its posterior and make it quicker to sample."""

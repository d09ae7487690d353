"""Runs models and kernels, and turns what they did into a `Posterior`."""

"""Finds out whether particle MCMC suits a model, and sets it up. See `lazymc.kernels.particles`."""

"""Markov transitions over traces, one to a module."""

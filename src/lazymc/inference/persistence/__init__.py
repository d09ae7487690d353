"""Saved posteriors and checkpoints."""

"""Checks and copies what users pass in: options, the model and its data."""

"""Checks draws against the model as written."""

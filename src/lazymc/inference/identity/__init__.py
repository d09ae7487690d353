"""Whether a model is still the one that made some draws."""

"""The moves of the default kernel, one to a module."""

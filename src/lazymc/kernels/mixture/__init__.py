"""The moves of the default kernel, and how they are tuned."""

"""Takes several chains through warm-up and sampling to a verdict."""

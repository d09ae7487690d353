"""Universal probabilistic programming in plain Python, compiled to machine code."""

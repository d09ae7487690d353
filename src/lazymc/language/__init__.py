"""What models are written in: choices, weights and delayed values, over addresses and traces."""

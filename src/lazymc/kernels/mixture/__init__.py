"""The default kernel: a mixture of moves, whose weights are tuned in warm-up."""

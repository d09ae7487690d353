"""Decides the transformations, the start and the kernel of a model, and when to revise them."""

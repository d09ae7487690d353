"""Hoisting: what a model works out from its data alone is evaluated once, before any run.

This is partial evaluation (Jones, Gomard and Sestoft 1993). `splitting` divides a function
into a static program and a residual function, `evaluation` runs the first, and `residual` makes a
model of the second, whose arguments are the results.
"""

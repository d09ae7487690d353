"""Hoisting: what a model works out from its data alone is evaluated once, before any run.

This is partial evaluation (Jones, Gomard and Sestoft 1993). `splitting` divides each of the
`functions` into a static program and a residual one, `evaluation` runs the first, and `residual`
makes a model of the second, whose arguments are the results.
"""

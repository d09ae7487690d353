"""Tabulation: a model's queries are solved once, as formulas of its continuous choices.

`recording` runs the model on the gradient's tape. `lowering` and `scheduling` turn the tape into a
`circuit` of vector loops, and `tabulated` makes a model that takes its answers from that.
"""

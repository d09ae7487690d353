"""Python's builtins and the light parts of NumPy, written in the subset that compiles.

This code is only ever compiled. Wherever CPython would raise an exception, it abandons the step.
Importing `whole` registers all of it. A process whose programs are all kept does not need that.
"""

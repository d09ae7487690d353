"""The light parts of NumPy, on arrays of bool, int and float.

An array's dtype, number of dimensions and contiguity are part of its type, so most tests here are
decided while compiling. An argument never has a union type: calls of these functions are split.
"""

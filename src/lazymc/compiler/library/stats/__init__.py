"""The densities and tails of `scipy.stats`, in terms of our own distributions.

This is imported only once a model is found to use `scipy.stats`, which is slow to import.
"""

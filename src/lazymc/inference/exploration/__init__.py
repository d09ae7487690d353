"""Finds starting states and modes, apart from the chains."""

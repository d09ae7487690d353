"""Moves on the trees of choices that recursive functions make, as those of a grammar do."""

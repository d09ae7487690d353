"""Particle MCMC (Andrieu, Doucet and Holenstein 2010), for models that unfold step by step.

A run pauses after weights, and a *piece* is the part between two pauses. A *stage* ends at a pause
that all runs come to, such as that after a day's observation. The *parameters* are choices that all
particles share. The other choices of a run are its *path*.
"""

"""Solvers of ordinary differential equations, in the subset of Python that compiles."""

from lazymc.compiler.library.registry import ON_DEMAND

ON_DEMAND["scipy.integrate._ivp.ivp"] = "lazymc.ode.solve_ivp"

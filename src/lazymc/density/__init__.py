"""A model as a log density on unconstrained space, with its gradient."""

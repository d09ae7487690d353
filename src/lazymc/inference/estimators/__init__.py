"""Estimators of the marginal likelihood."""

"""Integrates out the choices that reach the weight only as linear parameters of conjugates."""

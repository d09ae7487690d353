"""Diagnostics and exports of draws, from arrays alone."""

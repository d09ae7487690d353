"""Drivers for other systems. They may run in an environment that lacks lazymc."""

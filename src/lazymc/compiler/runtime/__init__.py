"""Runs compiled code: moves values in and out, answers its calls, and repeats abandoned steps."""

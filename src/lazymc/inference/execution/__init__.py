"""Takes steps on a model, as machine code or in CPython, and counts their time."""

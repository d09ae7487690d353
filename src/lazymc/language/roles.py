"""The roles that processes declare for their choices, so that moves can find them in a trace.

A role stands in the place of a choice's name. None is an identifier, so no variable has one.
"""

STICK, TABLE, OVERFLOW = "<stick>", "<table>", "<overflow>"
POINT_COUNT, POINT = "<point count>", "<point>"

RESTAURANT = (STICK, TABLE, OVERFLOW)  # its `alpha` and `discount` are in `Trace.restaurants`
POISSON_PROCESS = (POINT_COUNT, POINT)

"""The roles that processes declare for their choices, so that moves can find them in a trace.

A role stands in the place of a choice's name. None is an identifier, so no variable has one.
"""

STICK, TABLE, OVERFLOW = "<stick>", "<table>", "<overflow>"
POINT_COUNT, POINT = "<point count>", "<point>"
RARE_COUNT = "<rare dishes>"

RESTAURANT = (STICK, TABLE, OVERFLOW)  # its `alpha` and `discount` are in `Trace.restaurants`
POISSON_PROCESS = (POINT_COUNT, POINT)
PART_COUNTS = (POINT_COUNT, RARE_COUNT)  # they count parts, and are no hidden state

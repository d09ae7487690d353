"""Local re-evaluation: the choices of one iteration move at the cost of that iteration."""

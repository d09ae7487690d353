"""Integrates out the normal choices that reach the weight only through the means of normals."""

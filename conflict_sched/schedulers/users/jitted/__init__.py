"""A user's sizing or placement, compiled by Numba and called without Python."""

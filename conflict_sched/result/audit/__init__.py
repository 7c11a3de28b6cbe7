"""Checks a result from its tables alone. Nothing here is shared with the simulation."""

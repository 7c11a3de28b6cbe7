"""One HTML page for a stored run, comparison, sweep or game."""

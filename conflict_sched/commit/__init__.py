"""The commit layer, which is the only way to take a machine's capacity."""

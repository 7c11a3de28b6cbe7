"""The tables and summary of a run that has ended."""

"""The ways in which schedulers can share a cell."""

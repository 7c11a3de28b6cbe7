"""The ways in which schedulers can share a cell. Each is a set of event handlers."""

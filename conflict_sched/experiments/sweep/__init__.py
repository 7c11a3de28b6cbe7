"""A grid over scenario keys, times seeds."""

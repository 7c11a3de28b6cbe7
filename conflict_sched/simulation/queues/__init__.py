"""Which waiting job is next, and when a job that found no room is tried again."""

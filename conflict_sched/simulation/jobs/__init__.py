"""A job from its arrival to its end: queue, containers, tasks and retries."""

"""What drives a simulation: one process, Ray actors in step, or Ray actors that race."""

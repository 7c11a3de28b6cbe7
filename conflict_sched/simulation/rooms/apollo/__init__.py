"""Apollo: claims queue on their machines, by the wait that each machine publishes."""

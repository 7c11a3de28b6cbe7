"""How many containers a job requests."""

"""The search for the fewest machines, or schedulers, that meet a target."""

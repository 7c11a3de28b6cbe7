"""A sizing or a placement against tuned simple rules, over many scenarios."""

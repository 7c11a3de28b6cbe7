"""A sizing policy against tuned simple rules, over many scenarios."""

"""The search for the best values of keys, or of a policy's parameters."""

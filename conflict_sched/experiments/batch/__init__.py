"""Many runs of one scenario with overrides, here or on Ray, and their store."""

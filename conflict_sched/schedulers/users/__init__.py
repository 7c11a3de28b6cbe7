"""Policies that users write in Python: what they see, and how they are called."""

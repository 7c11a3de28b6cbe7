"""Finds, identifies and ships the Python that a user's policy is made of."""

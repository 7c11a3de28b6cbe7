"""Whole-machine matching, quotas and moldable jobs."""

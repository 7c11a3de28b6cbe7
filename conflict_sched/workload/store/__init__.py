"""Workloads on disk: imported ones, and the cache of parsed traces."""

"""Workloads drawn by seed from a profile."""

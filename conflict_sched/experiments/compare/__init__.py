"""Policies and architectures side by side, on the same seeds."""

"""Limits and shares by owner."""

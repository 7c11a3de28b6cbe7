"""Sizing, placement and queue policies."""

"""Placements that score the machines and take the best."""

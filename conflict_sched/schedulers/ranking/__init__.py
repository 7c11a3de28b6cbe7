"""Placements that score or locate machines."""

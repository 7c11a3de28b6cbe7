"""Placements that book whole jobs of pods and virtual links."""

"""Equilibria of any finite game."""

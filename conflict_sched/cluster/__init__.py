"""Machines, their labels and network, and what is free on them."""

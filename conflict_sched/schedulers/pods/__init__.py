"""Pods and virtual links on a network, with admission by deadline."""

"""Pods, nodes and manifests, as kubectl prints them and people write them."""

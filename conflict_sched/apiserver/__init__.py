"""Requests to a Kubernetes API server, and the pods that the toolkit makes there."""

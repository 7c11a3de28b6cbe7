"""The rules of a run. Every engine drives this one simulation."""

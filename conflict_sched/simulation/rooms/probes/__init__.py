"""Sparrow, Hawk and Eagle: each task finds its machine through probes that queue there."""

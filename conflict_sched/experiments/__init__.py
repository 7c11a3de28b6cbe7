"""Sweeps, comparisons, plots and the report."""

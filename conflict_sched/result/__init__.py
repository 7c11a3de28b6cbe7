"""What a run returns: its tables, summary, plots and audit."""

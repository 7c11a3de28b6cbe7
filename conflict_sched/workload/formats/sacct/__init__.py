"""The text that Slurm's sacct prints: its rows, and what each field means."""

"""The queue `backfill`: the two passes of Slurm's scheduler, as of its release 22.05."""

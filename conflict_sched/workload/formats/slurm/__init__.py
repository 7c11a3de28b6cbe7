"""What Slurm says of its cell: slurm.conf, and the output of sinfo and scontrol."""

"""The files that launch a Ray cluster on AWS."""

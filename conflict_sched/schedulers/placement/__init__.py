"""Which machines a job's containers go to."""

"""Which machines a job's labels allow, and which they prefer."""

"""What is kept about a run. Each hears what has happened, and writes only its own state."""

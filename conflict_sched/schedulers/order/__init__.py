"""Which of its waiting jobs a scheduler takes next."""

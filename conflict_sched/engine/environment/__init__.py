"""A run as a reinforcement-learning environment, in which agents choose the sizes."""

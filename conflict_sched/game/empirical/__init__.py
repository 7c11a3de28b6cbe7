"""The empirical game: each scheduler picks a rule, and simulations give the costs."""

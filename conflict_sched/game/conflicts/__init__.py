"""How many claims schedulers can expect to lose to each other."""

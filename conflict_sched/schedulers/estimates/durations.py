"""What the predictors share."""

#: Seconds. Shorter durations count as this wherever a logarithm or a ratio is taken.
SHORTEST = 1e-3

"""Predictors of how long a job's tasks will take."""

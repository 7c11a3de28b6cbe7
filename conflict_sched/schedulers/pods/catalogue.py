"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

PLACEMENT: tuple[Policy, ...] = ()

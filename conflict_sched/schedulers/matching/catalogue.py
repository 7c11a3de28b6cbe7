"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

_SOURCE = "Disneyland"

PLACEMENT: tuple[Policy, ...] = (
    Policy(
        "matching",
        "matching.whole:matching",
        "The first unused machine that fits, held whole",
        _SOURCE,
    ),
    Policy(
        "moldable",
        "matching.moldable:moldable",
        "Share cores among the waiting jobs so that the slowest ends soonest",
        _SOURCE,
        takes_batch=True,
    ),
)

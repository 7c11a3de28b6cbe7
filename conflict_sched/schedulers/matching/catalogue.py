"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

_SOURCE = "Disneyland"
# Apollo would queue what these leave unplaced on machines that they have ruled out.
_ARCHITECTURES = ("shared", "partitioned", "monolithic", "offers")

PLACEMENT: tuple[Policy, ...] = (
    Policy(
        "matching",
        "matching.whole:matching",
        "The first unused machine that fits, held whole",
        _SOURCE,
        architectures=_ARCHITECTURES,
    ),
    Policy(
        "moldable",
        "matching.moldable:moldable",
        "Share cores among the waiting jobs so that the slowest ends soonest",
        _SOURCE,
        architectures=_ARCHITECTURES,
        takes_batch=True,
    ),
)

#: Policies that a table of the scenario turns on, under any placement: name, description, source.
TABLES = (
    ("quota", "Limits and shares by owner, enforced at commit", _SOURCE),
    ("predictor", "Learns the task durations that policies are told", _SOURCE),
)

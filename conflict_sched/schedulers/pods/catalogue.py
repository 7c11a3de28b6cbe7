"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

_SOURCE = "GPUACS"
_RANKINGS = {
    "ahp": "AHP",
    "ahpg": "AHP, on a GPU if there is one",
    "topsis": "TOPSIS",
    "best-fit": "least free CPU plus memory",
    "worst-fit": "most free CPU plus memory",
}

PLACEMENT = tuple(
    Policy(
        f"pods-{method}",
        "pods.placement:pods",
        f"Book whole jobs of pods and virtual links, ranking machines by {description}",
        _SOURCE,
        architectures=("shared", "monolithic", "partitioned"),
    )
    for method, description in _RANKINGS.items()
)

#: Policies that a key of the scenario chooses: key, description, source.
TABLES = (
    ("pods.queue", "Queue order: fcfs, spf, sqfmin, sqfmax, safmin, safmax or sdafmin", _SOURCE),
    ("pods.admission", "online books a start before the deadline; offline requeues", _SOURCE),
    ("pods.clustering", "mcl ranks groups of nearby machines before their members", _SOURCE),
)


def places_pods(placement: object) -> bool:
    return any(placement == policy.name for policy in PLACEMENT)

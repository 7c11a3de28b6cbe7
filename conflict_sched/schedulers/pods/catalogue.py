"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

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
        "Rodrigues and others, GPUACS (2021)",
        architectures=("shared", "monolithic", "partitioned"),
    )
    for method, description in _RANKINGS.items()
)


def places_pods(placement: object) -> bool:
    return any(placement == policy.name for policy in PLACEMENT)

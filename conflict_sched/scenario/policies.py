"""The built-in policies by name. Importing this loads none of them."""

import math
from functools import lru_cache

from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.policy import Parameter, Policy

_OMEGA = "Schwarzkopf and others, Omega (2013)"
_WANG = "after Wang, Chen, He and others (2018)"
_SIMPY, _GPUACS, _GEOLOCATE, _DISNEYLAND = "ScheduleSimPy", "GPUACS", "geolocate", "Disneyland"
_SLURM = "after Slurm 22.05"
_KUBERNETES = "after Kubernetes 1.34"
_NOMAD = "after Nomad 1.11"
_PARSYNC = "after ParSync (2021)"
_TOP = ("ranking.top",)
_WEIGHTS = (
    *_TOP,
    *(f"ranking.{key}" for key in ("preset", "weights", "pairwise", "weights_file", "device")),
)
_TOPSIS = (*_WEIGHTS, "ranking.costs")
_PODS = ("pods", "ranking.device")
_POD_RANKINGS = {
    "ahp": "AHP",
    "ahpg": "AHP, on a GPU if there is one",
    "topsis": "TOPSIS",
    "best-fit": "least free CPU plus memory",
    "worst-fit": "most free CPU plus memory",
}

SIZING = (
    Policy("nash", "nash:nash", "Play the stage game's equilibrium", _WANG, plays_game=True),
    Policy(
        "best-response",
        "nash:best_response",
        "Answer the rivals' observed demand once",
        _WANG,
        plays_game=True,
    ),
    Policy("solo", "nash:solo", "The cost of nash, as if there were no rivals", plays_game=True),
    Policy("max", "rules:maximum", "One container for each task", _OMEGA),
    Policy("min", "rules:minimum", "One container"),
    Policy(
        "fraction",
        "rules:fraction",
        "A share F of the tasks, rounded up",
        parameter=Parameter("F", "above 0 and at most 1", lambda value: 0 < value <= 1),
    ),
    Policy(
        "cap",
        "rules:cap",
        "At most K containers",
        parameter=Parameter("K", "a whole number from 1", lambda k: k >= 1 and k.is_integer()),
    ),
    Policy(
        "global-cap",
        "rules:global_cap",
        "The base request, and more while utilisation stays under U",
        _OMEGA,
        Parameter("U", "from 0 to 1", lambda value: 0 <= value <= 1),
    ),
    Policy(
        "relative",
        "rules:relative",
        "At most R times the base request",
        _OMEGA,
        Parameter("R", "at least 1", lambda value: value >= 1),
    ),
    Policy(
        "root",
        "rules:root",
        "The square root of the job's estimated work over T seconds, rounded up",
        parameter=Parameter("T", "above 0", lambda value: value > 0),
    ),
    Policy(
        "free",
        "rules:free",
        "A share A of the slots that are free for the job, rounded up",
        parameter=Parameter("A", "above 0 and at most 1", lambda value: 0 < value <= 1),
    ),
    Policy(
        "patient",
        "rules:patient",
        "As free, but the job first waits until it has waited as long as it would lose against "
        "starting on an idle cell",
        parameter=Parameter("A", "above 0 and at most 1", lambda value: 0 < value <= 1),
    ),
)


def _nomad(name: str, function: str, description: str) -> Policy:
    builder = f"scoring.nomad:{function}"
    return Policy(
        name, builder, description, _NOMAD, reads_running=True, span=1.0, draws=True, reads=_TOP
    )


PLACEMENT = (
    Policy(
        "random",
        "simple:random",
        "Any machine with room, drawn anew for each container",
        as_scores="scoring.plain:random",
        span=1.0,
        draws=True,
    ),
    Policy(
        "first-fit",
        "simple:first_fit",
        "The lowest-numbered machine with room",
        packs=True,
        as_scores="scoring.plain:first_fit",
        span=1.0,
    ),
    Policy(
        "best-fit",
        "packing:best_fit",
        "The machine left with the least free",
        packs=True,
        as_scores="scoring.plain:best_fit",
        span=1.0,
    ),
    Policy(
        "worst-fit",
        "packing:worst_fit",
        "The machine with the most free",
        as_scores="scoring.plain:worst_fit",
        span=1.0,
    ),
    Policy("slurm", "consecutive:slurm", "Consecutive machines that fit best", _SLURM, packs=True),
    Policy(
        "kubernetes",
        "scoring.kubernetes:least_allocated",
        "kube-scheduler's default scores, which spread",
        _KUBERNETES,
        reads_stand_ins=True,
        span=100.0,
        reads=_TOP,
    ),
    Policy(
        "kubernetes:most",
        "scoring.kubernetes:most_allocated",
        "The same with MostAllocated, which packs",
        _KUBERNETES,
        reads_stand_ins=True,
        packs=True,
        span=100.0,
        reads=_TOP,
    ),
    _nomad("nomad", "binpack", "The fullest of a few random machines, and of two for a batch job"),
    _nomad("nomad:batch", "batch", "nomad, with every job as a batch job"),
    _nomad("nomad:spread", "spread", "nomad, but the emptiest of them"),
    Policy(
        "omega",
        "omega:omega",
        "Random, with the very draws of Google's simulator",
        _OMEGA,
        as_scores="scoring.plain:random",
        span=1.0,
        draws=True,
    ),
    Policy(
        "latency-first",
        "by_parts:latency_first",
        "Good machines in the freshest parts of the view",
        _PARSYNC,
        fresh_first=True,
        span=1.0,
        draws=True,
    ),
    Policy(
        "quality-first",
        "by_parts:quality_first",
        "Good machines in the best parts",
        _PARSYNC,
        span=1.0,
        draws=True,
    ),
    Policy(
        "adaptive",
        "by_parts:adaptive",
        "quality-first, but latency-first while jobs wait over T seconds for a decision",
        _PARSYNC,
        Parameter("T", "at least 0", lambda value: value >= 0),
        span=1.0,
        draws=True,
    ),
    Policy(
        "lrp",
        "scoring.balance:lrp",
        "The largest share of CPU and memory free",
        _SIMPY,
        span=10.0,
        reads=(*_TOP, "ranking.subtract_request"),
    ),
    Policy(
        "bra",
        "scoring.balance:bra",
        "The most even use of CPU and memory",
        _SIMPY,
        span=10.0,
        reads=_TOP,
    ),
    Policy(
        "dics",
        "scoring.closeness:dics",
        "TOPSIS on use, containers and bandwidth",
        _SIMPY,
        counts=True,
        reads=(*_TOP, "ranking.dics_weights"),
    ),
    Policy(
        "kcss",
        "scoring.closeness:kcss",
        "TOPSIS on use, containers, power, transfer",
        _SIMPY,
        counts=True,
        reads=_TOP,
    ),
    Policy(
        "odcs",
        "scoring.cheapest:odcs",
        "The least run time, transfer and surcharge",
        _SIMPY,
        counts=True,
        reads=_TOP,
    ),
    Policy(
        "rccs",
        "scoring.groups:rccs",
        "The smallest size class, with the right GPU",
        _SIMPY,
        reads=(*_TOP, "ranking.rccs_groups"),
    ),
    Policy(
        "ahp",
        "scoring.host_placement:ahp",
        "Pairwise comparison of machines",
        _GPUACS,
        counts=True,
        reads=_WEIGHTS,
    ),
    Policy(
        "ahpg",
        "scoring.host_placement:ahpg",
        "ahp, on a GPU if there is one",
        _GPUACS,
        counts=True,
        reads=_WEIGHTS,
    ),
    Policy(
        "topsis",
        "scoring.host_placement:topsis",
        "The closest to the ideal machine",
        _GPUACS,
        counts=True,
        reads=_TOPSIS,
    ),
    Policy(
        "fgd",
        "scoring.fgd:fgd",
        "The machine and GPU where fragmentation grows least",
        "Weng and others (2023)",
        reads_devices=True,
        packs=True,
        span=100.0,
        reads=(*_TOP, "ranking.typical", "ranking.typical_file"),
    ),
    Policy(
        "location",
        "location:location",
        "Nearest to the job's places",
        _GEOLOCATE,
        as_scores="location:as_scores",
        span=1.0,
        draws=True,
    ),
    Policy("naive-location", "location:naive_location", "location, blind to load", _GEOLOCATE),
    Policy(
        "matching",
        "whole:matching",
        "The first unused machine that fits, held whole",
        _DISNEYLAND,
        selective=True,
    ),
    Policy(
        "moldable",
        "moldable:moldable",
        "Share cores among the waiting jobs so that the slowest ends soonest",
        _DISNEYLAND,
        selective=True,
        takes_batch=True,
        reads=("moldable", "schedulers.batch"),
    ),
    *(
        Policy(
            f"pods-{method}",
            "pods.placement:pods",
            f"Book whole jobs of pods and virtual links, ranking machines by {description}",
            _GPUACS,
            reads=(
                *{"ahp": _WEIGHTS, "ahpg": _WEIGHTS, "topsis": _TOPSIS}.get(method, _TOP),
                *_PODS,
            ),
            books=True,
        )
        for method, description in _POD_RANKINGS.items()
    ),
)

QUEUE = (
    Policy("ready", "", "The job that became ready first"),
    Policy("fcfs", "", "The oldest job. Nothing passes it"),
    Policy("easy", "", "fcfs, but a job that does not delay the oldest may pass", "Lifka (1995)"),
    Policy("backfill", "", "By priority, with backfilling at an interval", _SLURM),
    Policy("priority", "", "The highest priority, then the oldest"),
    Policy("shortest", "", "The shortest estimate, then the oldest"),
    Policy("critical-path", "", "The longest estimated path to its workflow's end", "Hu (1961)"),
    Policy("least-work", "", "The least estimated work left in its workflow"),
    Policy("fair", "", "The owner with the least dominant share", "Ghodsi and others (2011)"),
)

POLICIES = {"sizing": SIZING, "placement": PLACEMENT, "queue": QUEUE}
#: Policies that other keys of a scenario choose: key, description, source.
OTHER_KEYS = (
    ("quota", "Limits and shares by owner, enforced at commit", _DISNEYLAND),
    ("predictor", "Learns the task durations that policies are told", _DISNEYLAND),
    ("pods.queue", "Queue order: fcfs, spf, sqfmin, sqfmax, safmin, safmax or sdafmin", _GPUACS),
    ("pods.admission", "online books a start before the deadline; offline requeues", _GPUACS),
    ("pods.clustering", "mcl ranks groups of nearby machines before their members", _GPUACS),
)


@lru_cache(256)  # a run asks several times for each of its schedulers
def look_up(kind: str, text: str) -> tuple[Policy, tuple[float, ...]] | None:
    """The built-in policy that `text` names, with its arguments, or None for a `module:Name`."""
    name, colon, argument = (part.strip() for part in text.partition(":"))
    known = {policy.name: policy for policy in POLICIES[kind]}
    if variant := known.get(f"{name}:{argument}".lower()):
        return variant, ()
    policy = known.get(name.lower())
    if argument.isidentifier() and not (policy and policy.parameter):
        return None
    if policy is None:
        hint = suggestion(name, known)
        raise InputError(f"unknown {kind} policy {text!r}. {hint} Your own is named module:Name.")
    if policy.parameter is None:
        if colon:
            raise InputError(f"{policy.name} takes no parameter, but got {text!r}.")
        return policy, ()
    try:
        value = float(argument)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and policy.parameter.valid(value)):
        letter, rule = policy.parameter.letter, policy.parameter.rule
        raise InputError(f"{text!r} should be {policy.usage}, where {letter} is {rule}.")
    return policy, (value,)


def built_in(kind: str, choice: object) -> Policy | None:
    """The entry for a scenario's choice of policy, or None if it is the user's own."""
    found = look_up(kind, choice) if isinstance(choice, str) else None
    return found[0] if found else None


def places_pods(placement: object) -> bool:
    policy = built_in("placement", placement)
    return policy is not None and policy.books

"""What does not combine, and why. The table in the manual is generated from this one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario, values_of
from conflict_sched.scenario.policies import PLACEMENT, built_in, places_pods
from conflict_sched.scenario.tables.live import SIMULATED
from conflict_sched.scenario.tables.schedulers import BLOCKING
from conflict_sched.workload.model.workload import Workload


class Feature(NamedTuple):
    name: str
    #: None if only the workload can tell, so that the code which reads that raises the error.
    used: Callable[[Scenario], bool] | None = None


class Clash(NamedTuple):
    one: Feature
    other: Feature
    reason: str

    def error(self) -> InputError:
        one = self.one.name[0].upper() + self.one.name[1:]
        return InputError(f"{one} does not support {self.other.name}. {self.reason}")


def _is(key: str, value: Any, name: str = "") -> Feature:
    return Feature(name or f'{key} = "{value}"', lambda scenario: value in values_of(scenario, key))


def _above_zero(key: str) -> Feature:
    return Feature(key, lambda scenario: any(values_of(scenario, key)))


def _placements(name: str, trait: str) -> Feature:
    def used(scenario: Scenario) -> bool:
        choices = values_of(scenario, "schedulers.placement")
        return any(getattr(built_in("placement", one), trait, False) for one in choices)

    return Feature(name, used)


def _own_policies(scenario: Scenario) -> bool:
    keys = ("schedulers.sizing", "schedulers.placement", "schedulers.queue")
    return any(len(set(map(str, values_of(scenario, key)))) > 1 for key in keys)


def _has_line(scenario: Scenario) -> bool:
    return scenario.schedulers.queue in BLOCKING


_MONOLITHIC, _OFFERS, _APOLLO = (
    _is("commit.architecture", name, f"the {name} architecture")
    for name in ("monolithic", "offers", "apollo")
)
_REFRESH, _SERVICE = _above_zero("schedulers.refresh"), _above_zero("commit.service_time")
_SEQUENCE, _LIVE = _is("commit.detect", "sequence"), _is("run.engine", "live", "the live engine")
_PODS = _placements("a pods placement", "books")
_SELECTIVE = _placements(" or ".join(one.name for one in PLACEMENT if one.selective), "selective")
_REAL = Feature(
    "a real container (live.containers)",
    lambda s: s.run.engine == "live" and s.live.containers != SIMULATED,
)
_PREEMPTION = Feature("commit.preempt", lambda scenario: scenario.commit.preempt != "none")
_ELASTIC = Feature("jobs.elastic", lambda scenario: scenario.jobs.elastic)
_WHOLE, _OMEGA = _is("commit.accept", "all-or-nothing"), _is("jobs.retry", "omega")
_EASY = Feature(
    'schedulers.queue = "easy" or "backfill"',
    lambda scenario: any(
        one in ("easy", "backfill") for one in values_of(scenario, "schedulers.queue")
    ),
)
_PROBES = Feature("sparrow, hawk or eagle", lambda scenario: scenario.commit.traits.probes)
_CENTRAL = Feature("hawk or eagle", lambda s: s.commit.architecture in ("hawk", "eagle"))
_EARLY = Feature('probes.binding other than "late"', lambda s: s.probes.binding != "late")
_FEW_PROBES = Feature("probes.ratio below 1", lambda scenario: scenario.probes.ratio < 1)
_LAG = _above_zero("commit.lag")
_SHARED_QUEUE = Feature("schedulers.shared_queue", lambda s: s.schedulers.shared_queue)
_KUBERNETES = _is("run.engine", "kubernetes", "the kubernetes engine")
_RIVALS = Feature("kubernetes.rivals", lambda s: s.run.on_kubernetes and bool(s.kubernetes.rivals))
_NO_VIEW = "A probe asks a machine, and no scheduler has a view of the cell."
_NO_REJECTION = "No claim is rejected: one that does not fit waits on its machine."

_GANGS_IN_QUEUES = Clash(_APOLLO, Feature("gangs"), "Its claims start one by one.")
_GANGS_OF_PROBES = Clash(_PROBES, Feature("gangs"), "Tasks start one by one.")
_PODS_UNPLACED = Clash(
    Feature("a workload of pods and links"),
    Feature("a placement that does not book"),
    "Set schedulers.placement to one of these: "
    + ", ".join(one.name for one in PLACEMENT if one.books)
    + ".",
)
_PODS_OF_NODES = Clash(
    _PODS,
    Feature("exclusive, one_per_machine or part_of"),
    "A booking is for one job's pods, which may share any host.",
)
_PARTS_IN_QUEUES = Clash(
    Feature("apollo, sparrow, hawk or eagle"), Feature("part_of"), "Claims start one by one."
)
_RULES_IN_QUEUES = Clash(
    Feature("apollo, sparrow, hawk or eagle"),
    Feature("anti_affinity or spread"),
    "A claim waits on its machine, whose neighbours may change before it starts.",
)
_RULES_OF_BOOKINGS = Clash(
    _PODS, Feature("anti_affinity or spread"), "A booking does not know its later neighbours."
)
_PARALLELISM = Clash(
    Feature("sparrow, hawk, eagle or a pods placement"),
    Feature("parallelism"),
    "Every task has a container of its own.",
)
_MIXED = Clash(
    _PODS,
    Feature("a scheduler on another placement"),
    "That one would ignore the bookings. Give every scheduler a pods placement, or none.",
)
PODS_WITH_SLOWDOWNS = Clash(
    _PODS,
    Feature("GPU models or transfers that slow a job"),
    "A job is booked for the same time on every machine. Set ranking.mismatch_slowdown to 1, and "
    "remove transfer_time from jobs and machines.",
)
CLASHES = (
    Clash(_MONOLITHIC, _REFRESH, "Its one scheduler places on the live cell."),
    Clash(_MONOLITHIC, _SERVICE, "Its one scheduler has no commit layer to wait for."),
    Clash(
        _MONOLITHIC,
        Feature("a sizing, placement or queue for one scheduler", _own_policies),
        "It has one scheduler, set by schedulers.sizing, .placement and .queue.",
    ),
    Clash(_OFFERS, _REFRESH, "The offer is the scheduler's view. See commit.offer_interval."),
    Clash(_OFFERS, _SERVICE, "Claims on an offer wait for no check. See commit.offer_time."),
    Clash(_OFFERS, _SEQUENCE, "An offer is locked, so no rival can claim any of it."),
    Clash(
        _OFFERS,
        _LIVE,
        "An offer is locked, and its plans are all made as it arrives, so real delay could change "
        "nothing. Use the actors engine.",
    ),
    Clash(
        _OFFERS, _PODS, "An offer holds what is free now, and a booking needs what is free later."
    ),
    Clash(_APOLLO, _SERVICE, "Claims go straight to their machines."),
    Clash(_APOLLO, _SEQUENCE, _NO_REJECTION),
    Clash(_APOLLO, _WHOLE, _NO_REJECTION),
    Clash(_APOLLO, _OMEGA, _NO_REJECTION),
    Clash(_APOLLO, _PODS, "A booked start cannot wait in a machine's queue."),
    _GANGS_IN_QUEUES,
    Clash(_APOLLO, _EASY, "Every job gets claims at once, so none waits at the head of a line."),
    Clash(
        _APOLLO,
        _PREEMPTION,
        "Freed room goes to the machine's queue, so no claim can make its own.",
    ),
    *(Clash(_PROBES, other, _NO_VIEW) for other in (_REFRESH, _PODS, _EASY)),
    Clash(
        _PROBES,
        _SELECTIVE,
        "These choose a container's machine and its share of it, and under probes no placement "
        "runs: the first machine to answer takes the task.",
    ),
    *(
        Clash(_PROBES, other, "A probe waits on its machine, and no claim is rejected.")
        for other in (_SERVICE, _SEQUENCE, _WHOLE, _OMEGA, _PREEMPTION)
    ),
    Clash(_PROBES, _ELASTIC, "Every task has a container of its own."),
    _GANGS_OF_PROBES,
    Clash(_CENTRAL, _EARLY, "Stealing and sticky probes need a probe that is not yet a task."),
    Clash(
        Feature("sparrow or hawk", lambda s: s.commit.architecture in ("sparrow", "hawk")),
        _FEW_PROBES,
        "A probe yields one task, so some tasks would never start.",
    ),
    Clash(
        _PODS,
        _is("schedulers.sync", "partitioned"),
        "A part is a range of machines, and a link crosses several, so no refresh would renew it.",
    ),
    Clash(
        Feature("predictor.model", lambda scenario: scenario.predictor.model is not None),
        Feature(
            "schedulers.estimate_scale",
            lambda s: {*values_of(s, "schedulers.estimate_scale")} != {1},
        ),
        "The predictor makes the estimates.",
    ),
    Clash(
        _OFFERS,
        _is("schedulers.queue", "backfill"),
        "Its passes go over the whole cell at their own times, and an offer is a part of it at the "
        "allocator's.",
    ),
    _PARTS_IN_QUEUES,
    _PODS_OF_NODES,
    _RULES_IN_QUEUES,
    _RULES_OF_BOOKINGS,
    _PARALLELISM,
    Clash(
        Feature(
            "an architecture other than shared and partitioned",
            lambda s: s.commit.traits.one_scheduler or s.commit.traits.module is not None,
        ),
        _LAG,
        "Monolithic has no commit to wait for, and the others have delays of their own.",
    ),
    Clash(
        Feature("an architecture other than shared", lambda s: not s.commit.traits.conflicts),
        _SHARED_QUEUE,
        "A job's scheduler decides what it is offered or may use.",
    ),
    Clash(
        _SHARED_QUEUE,
        Feature("schedulers.each", lambda scenario: bool(scenario.schedulers.each)),
        "Any of them may take any job, so they are all alike.",
    ),
    Clash(
        _SHARED_QUEUE,
        Feature('schedulers.queue = "fcfs", "easy" or "backfill"', _has_line),
        "A line lets one job be decided at a time.",
    ),
    Clash(
        _PODS,
        Feature("commit.candidates", lambda scenario: scenario.commit.candidates > 1),
        "A job's pods and links are booked as one.",
    ),
    Clash(_OFFERS, _PREEMPTION, "An offer holds only what is free."),
    Clash(_PODS, _EASY, "Bookings already backfill, around every reservation."),
    Clash(_PODS, _PREEMPTION, "A booking is a promise of room."),
    Clash(_PODS, _ELASTIC, "A job's pods and links are booked as one."),
    Clash(_PODS, _is("jobs.release", "container"), "A job's pods and links are booked as one."),
    _MIXED,
    PODS_WITH_SLOWDOWNS,
    _PODS_UNPLACED,
    Clash(
        _REAL,
        _PODS,
        "A booking has a fixed end, after which its room is another's. A real task has none.",
    ),
    Clash(
        Feature("jobs.drop", lambda scenario: scenario.jobs.drop),
        _is("schedulers.queue", "backfill"),
        "Its passes try only the jobs that have room, so none would be dropped.",
    ),
    Clash(
        _KUBERNETES,
        Feature(
            "offers, apollo, sparrow, hawk, eagle or a pods placement",
            lambda s: s.commit.traits.module is not None or bool(_PODS.used and _PODS.used(s)),
        ),
        "A kubelet starts a pod or turns it away, and keeps no room for later.",
    ),
    Clash(
        _KUBERNETES,
        Feature(
            "commit.lag, commit.service_time or simulated failures",
            lambda s: s.commit.lag + s.commit.service_time > 0 or s.failures.enabled,
        ),
        "A real cluster has delays and failures of its own.",
    ),
    Clash(
        _RIVALS,
        Feature(
            "commit.preempt, commit.candidates or an architecture other than shared",
            lambda s: (
                (s.commit.preempt, s.commit.candidates, s.commit.architecture)
                != ("none", 1, "shared")
            ),
        ),
        "A kube-scheduler names one node for each pod, in the whole cell, and must evict nobody.",
    ),
)


def _first_clash(scenario: Scenario) -> Clash | None:
    def uses(feature: Feature) -> bool:
        return bool(feature.used and feature.used(scenario))

    return next((clash for clash in CLASHES if uses(clash.one) and uses(clash.other)), None)


def is_supported(scenario: Scenario) -> bool:
    return _first_clash(scenario) is None


def check_support(scenario: Scenario) -> None:
    if clash := _first_clash(scenario):
        raise clash.error()


def _is_set_for_several_tasks(jobs: pd.DataFrame, flag: str) -> bool:
    return flag in jobs and bool((jobs[flag] & (jobs["tasks"] > 1)).any())


def check_workload(scenario: Scenario, workload: Workload, schedulers: Sequence[str]) -> None:
    books = {places_pods(scenario.schedulers.of(name).placement) for name in schedulers}
    jobs, traits = workload.jobs, scenario.commit.traits
    if traits.queues_claims and _is_set_for_several_tasks(jobs, "gang"):
        raise (_GANGS_OF_PROBES if traits.probes else _GANGS_IN_QUEUES).error()
    has_parts = "part_of" in jobs and jobs["part_of"][jobs["part_of"] != ""].duplicated().any()
    if has_parts and traits.queues_claims:
        raise _PARTS_IN_QUEUES.error()
    if True in books:
        is_exclusive = "exclusive" in jobs and jobs["exclusive"].any()
        if has_parts or is_exclusive or _is_set_for_several_tasks(jobs, "one_per_machine"):
            raise _PODS_OF_NODES.error()
    has_rules = any(
        name in jobs and (jobs[name] != "").any() for name in ("anti_affinity", "spread")
    )
    if has_rules and (traits.queues_claims or True in books):
        raise (_RULES_IN_QUEUES if traits.queues_claims else _RULES_OF_BOOKINGS).error()
    is_narrow = "parallelism" in jobs and (jobs["parallelism"] < jobs["tasks"]).any()
    if is_narrow and (traits.probes or True in books):
        raise _PARALLELISM.error()
    if "pods" in workload.extras and False in books:
        raise _PODS_UNPLACED.error()
    if len(books) > 1:
        raise _MIXED.error()

"""Warns of keys that are set, but that nothing in the scenario reads."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from conflict_sched.scenario.loading import Scenario, keys, values_of
from conflict_sched.scenario.policies import POLICIES, places_pods
from conflict_sched.scenario.policy import Policy
from conflict_sched.scenario.tables.live import SIMULATED


def _under(name: str) -> tuple[str, Callable[[Scenario], bool]]:
    return f'commit.architecture = "{name}"', lambda s: s.commit.architecture == name


def _sizes(scenario: Scenario) -> bool:
    is_whole = all(map(places_pods, values_of(scenario, "schedulers.placement")))
    return not (is_whole or scenario.commit.traits.probes)


def _built_ins(scenario: Scenario, kind: str) -> list[Policy]:
    tables = (scenario.schedulers, *map(scenario.schedulers.of, scenario.schedulers.each))
    return [policy for one in tables for policy in one.built_ins(kind)]


def _plays_game(scenario: Scenario) -> bool:
    return _sizes(scenario) and any(one.plays_game for one in _built_ins(scenario, "sizing"))


def _may_backfill(scenario: Scenario) -> bool:
    """Under `auto`, the workload may yet choose that queue."""
    settings = scenario.schedulers
    is_open = settings.system in ("auto", "slurm") and "queue" not in settings.model_fields_set
    return is_open or "backfill" in values_of(scenario, "schedulers.queue")


_OFFER_KEYS = ("offer_interval", "offer_time", "min_offer_cpu", "jobs_per_offer")
#: For a key or a whole table: what it needs in order to count, in words and as a test. The first
#: entry that covers a key is the one that applies. Placements declare theirs in `Policy.reads`.
_NEEDS: dict[str, tuple[str, Callable[[Scenario], bool]]] = {
    **{f"commit.{key}": _under("offers") for key in _OFFER_KEYS},
    "commit.duplicate_after": _under("apollo"),
    **dict.fromkeys(
        ("commit.detect", "commit.candidates"),
        ("an architecture with conflicts", lambda s: s.commit.traits.conflicts),
    ),
    **dict.fromkeys(
        ("commit.accept", "commit.retry_delay"),
        (
            "an architecture with conflicts, or failures",
            lambda s: s.commit.traits.conflicts or s.failures.enabled,
        ),
    ),
    "schedulers.placement_game": (
        "an architecture with conflicts, and a built-in placement that scores or draws machines",
        lambda s: any(map(s.plays_placement_game, ["", *s.schedulers.each])),
    ),
    "schedulers.partition": _under("partitioned"),
    "schedulers.toll": ("a sizing that plays the game", _plays_game),
    **dict.fromkeys(
        ("schedulers.sizing", "jobs.tasks"), ("jobs that are sized: not pods, nor probes", _sizes)
    ),
    **dict.fromkeys(
        ("schedulers.placement", "jobs.release"),
        ("an architecture that does not probe", lambda s: not s.commit.traits.probes),
    ),
    "schedulers.sync": ("schedulers.refresh", lambda s: any(values_of(s, "schedulers.refresh"))),
    **dict.fromkeys(
        ("probes.cutoff", "probes.reserved"),
        ("hawk or eagle", lambda s: s.commit.architecture in ("hawk", "eagle")),
    ),
    "slurm": ('schedulers.queue = "backfill"', _may_backfill),
    "schedulers.half_life": (
        'schedulers.queue = "fair" or "backfill"',
        lambda s: _may_backfill(s) or "fair" in values_of(s, "schedulers.queue"),
    ),
    "probes": ("sparrow, hawk or eagle", lambda s: s.commit.traits.probes),
    "commit.production_priority": ('commit.preempt = "borg"', lambda s: s.commit.preempt == "borg"),
    "jobs.patience": ('jobs.retry = "backoff" or "wake"', lambda s: s.jobs.retry != "omega"),
    "failures.downtime": ("failures.rate", lambda s: s.failures.rate > 0),
    "live.container_cpus": (
        "real containers on the live engine",
        lambda s: s.run.engine == "live" and s.live.containers != SIMULATED,
    ),
    "live.containers": ('run.engine = "live"', lambda s: s.run.engine == "live"),
    "live": ('run.engine = "live" or "kubernetes"', lambda s: s.run.races),
    "kubernetes": ('run.engine = "kubernetes"', lambda s: s.run.on_kubernetes),
    "cluster": ("a simulated cell, and not a cluster's nodes", lambda s: not s.run.on_kubernetes),
    "predictor": ("predictor.model", lambda s: s.predictor.model is not None),
    "schedulers.parameters": ("a policy of your own", lambda s: bool(s.own_policies())),
    # The workload decides whether these count.
    **dict.fromkeys(
        ("pods.queue", "moldable.core", "moldable.serial_fraction", "ranking.typical_file"),
        ("", lambda _: True),
    ),
}
#: Scenarios that earlier releases stored list these, though nobody chose them.
_FORMER_DEFAULTS = {"commit.production_priority": 9}


def warn_of_idle_keys(scenario: Scenario) -> None:
    for key, need in idle_keys(scenario).items():
        warnings.warn(idle_sentence(key, need), stacklevel=1)


def idle_keys(scenario: Scenario) -> dict[str, str]:
    """Each key that is set but not read, with what it needs."""
    return {key: need for key in changed_keys(scenario) if (need := _unmet(scenario, key))}


def idle_sentence(key: str, need: str, where: str = "") -> str:
    return f"{key} has no effect{where}: it needs {need}."


@cache
def _defaults() -> dict[str, tuple[Any, Any]]:
    """Each key that can be idle, with the values that count as not set."""
    default, found = Scenario(), {}
    for key, _ in keys():
        if key.count(".") == 1 and key not in ("schedulers.count", "schedulers.each"):
            (usual,) = values_of(default, key)
            found[key] = (usual, _FORMER_DEFAULTS.get(key, usual))
    return found


def changed_keys(scenario: Scenario) -> Iterator[str]:
    """A stored scenario lists every key, so only values that differ from the default count."""
    for key, defaults in _defaults().items():
        if any(value not in defaults for value in values_of(scenario, key)):
            yield key


def _unmet(scenario: Scenario, key: str) -> str | None:
    covers = (key, key.partition(".")[0])
    for name in covers:
        if name in _NEEDS:
            words, met = _NEEDS[name]
            return None if met(scenario) else words
    readers = [one.name for one in POLICIES["placement"] if set(covers) & set(one.reads)]
    if readers and not any(one.name in readers for one in _built_ins(scenario, "placement")):
        return f"one of the placements {', '.join(readers)}"
    return None

"""From a scenario to an equilibrium over sizing rules."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.game.families import RuleFamily, read_families
from conflict_sched.experiments.game.result import EmpiricalGame, store_in
from conflict_sched.game.empirical.findings import Plan, play
from conflict_sched.game.empirical.switches import Family
from conflict_sched.game.empirical.table import Players, Run, SchedulerFigures, Simulator
from conflict_sched.game.finite.normal_form import Groups
from conflict_sched.scenario.defaults import for_workload
from conflict_sched.scenario.loading import Scenario, Source, load_scenario
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.schedulers import SchedulerSettings
from conflict_sched.simulation.routing import route
from conflict_sched.workload.loading import apply_settings, load_workload
from conflict_sched.workload.model.workload import Workload

STRATEGIES = ("nash", "max", "fraction:0.5", "cap:128", "cap:512")
MAX_STRATEGIES = 100
MAX_SCHEDULERS = 1000
#: What stands for each of `SchedulerFigures` where a workflow counts as one job.
_OF_WORKFLOWS = {
    "mean_response_time": "mean_workflow_response_time",
    "mean_containers": "mean_workflow_containers",
    "finished_jobs": "finished_workflows",
    "unfinished_jobs": "unfinished_workflows",
    "mean_charge": "mean_workflow_charge",
}


def empirical_game(
    scenario: Source = None,
    strategies: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    seeds: int = 10,
    fresh_seeds: int = 50,
    max_profiles: int | None = None,
    select: str = "worst",
    find_toll: bool = False,
    search: Iterable[str] | str = (),
    extra_runs: int = 400,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    address: str | None = None,
    workers: int | None = None,
) -> EmpiricalGame:
    """Let each scheduler pick the sizing rule that is best for its own jobs' mean response time.

    If the jobs are stages, each workflow counts as one job.

    `strategies` are sizing rules, by name or as objects; a dict gives them labels. The search
    simulates at most `max_profiles` profiles on `seeds` seeds each, and of the equilibria that it
    finds takes the "worst" or "best" for everyone (`select`). Regret and the price of anarchy are
    then measured on `fresh_seeds` others. `find_toll` also looks for the toll per container that
    brings the equilibrium closest to the optimum.

    `search` names families of rules, such as "cap", "all" or "mine:Rule@rate=0.1..10". The best
    switch in each is found and measured too. With it, one strategy tests everyone playing that.
    Up to `extra_runs` more runs go to the switches whose intervals leave the answer open.

    `out` is a folder that keeps each run as it ends, and then the result. The same call resumes.

    `scenario`, `overrides` and `workload` are as in `run`; `address` and `workers` as in `sweep`.

    Examples:
        >>> small = {"workload.jobs": 50, "schedulers.count": 2}
        >>> game = conflict_sched.empirical_game(small, ["min", "max"], seeds=1, fresh_seeds=5)
    """
    store = None if out is None else store_in(out, overwrite)
    runner = Runner(scenario, overrides, workload, store, address, workers)
    base = runner.scenario
    rules = _rules(base, STRATEGIES if strategies is None else strategies, 1 if search else 2)
    _check_playable(base)
    jobs = (
        load_workload(base.workload)
        if workload is None
        else apply_settings(workload, base.workload)
    )
    base = for_workload(base, jobs)
    players = _players(base, jobs, tuple(rules))
    plan = Plan.of(players, base.seed, seeds, fresh_seeds, max_profiles, select, extra_runs)
    choices = list(rules.values())
    batches = _Batches(runner, players, choices)
    simulator = Simulator(
        players, batches, [a for a, rule in enumerate(choices) if _heeds_toll(rule)]
    )

    def strategy(family: RuleFamily, value: float) -> int:
        label, keys = family.at(value)
        index = simulator.add(label, _heeds_toll(keys["sizing"]))
        if index == len(batches.keys):
            batches.keys.append(keys)
        return index

    families = [
        Family(one.low, one.high, partial(strategy, one))
        for one in read_families(
            search, rules, base, int(jobs.jobs["tasks"].to_numpy().max(initial=1))
        )
    ]
    findings = play(simulator, plan, base.schedulers.toll, find_toll, families)
    unit = "job" if jobs.graph is None else "workflow"
    stored = base.resolved_for_any_seed()
    result = EmpiricalGame(findings, _runs_table(simulator), stored, jobs.name, unit)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _rules(
    scenario: Scenario, strategies: Iterable[Any] | Mapping[str, Any], fewest: int
) -> dict[str, Any]:
    """The checked policies, by label."""

    def checked(rule: Any) -> Any:
        return load_scenario(scenario, {"schedulers.sizing": rule}).schedulers.sizing

    if isinstance(strategies, str) or not np.iterable(strategies):
        raise InputError('strategies should be a list of sizing rules, as in ["max", "cap:128"].')
    given = list(strategies.values() if isinstance(strategies, Mapping) else strategies)
    if not fewest <= len(given) <= MAX_STRATEGIES:
        raise InputError(f"A game needs 2 to {MAX_STRATEGIES} strategies, not {len(given)}.")
    if any(rule is None for rule in given):
        raise InputError("None is not a sizing rule.")
    policies = list(map(checked, given))
    labels = list(map(str, strategies if isinstance(strategies, Mapping) else policies))
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(
                f"The strategy {label} is listed twice. Remove one or, for policy objects that "
                "differ, pass a dict of labels."
            )
    return dict(zip(labels, policies, strict=True))


def _heeds_toll(rule: Any) -> bool:
    policy = built_in("sizing", rule)
    return policy is None or policy.plays_game


def _check_playable(scenario: Scenario) -> None:
    if scenario.commit.architecture == "monolithic":
        raise InputError("A monolithic cell has one scheduler, so there is no game to play.")
    if scenario.commit.traits.probes:
        raise InputError(
            f"{scenario.commit.architecture} has no sizing, so there is no game to play."
        )
    for name, own in scenario.schedulers.each.items():
        if "toll" in own.model_fields_set:
            raise InputError(
                f"schedulers.each.{name}.toll: the game has one toll, schedulers.toll."
            )


def _players(scenario: Scenario, workload: Workload, strategies: tuple[str, ...]) -> Players:
    names, _ = route(scenario, workload)
    if len(names) > MAX_SCHEDULERS:
        raise InputError(f"A game has at most {MAX_SCHEDULERS:,} schedulers, not {len(names):,}.")
    return Players(names, _groups(scenario, names, "scheduler" in workload.jobs), strategies)


def _groups(scenario: Scenario, names: Sequence[str], own_jobs: bool) -> Groups:
    """Schedulers are alike if their jobs are dealt by seed and their other settings are equal."""
    keys = [key for key in SchedulerSettings.model_fields if key != "sizing"]
    groups: dict[Any, list[int]] = {}
    for index, name in enumerate(names):
        settings = scenario.schedulers.of(name)
        kind = name if own_jobs else repr([getattr(settings, key) for key in keys])
        groups.setdefault(kind, []).append(index)
    return tuple(map(tuple, groups.values()))


class _Batches:
    """Turns the game's runs into the runner's overrides, and its summaries into outcomes."""

    def __init__(self, runner: Runner, players: Players, rules: Sequence[Any]) -> None:
        self._runner, self._names = runner, players.schedulers
        #: For each strategy, those of the scheduler that plays it.
        self.keys: list[dict[str, Any]] = [{"sizing": rule} for rule in rules]
        self._done = 0

    def __call__(self, runs: list[Run]) -> list[SchedulerFigures]:
        label = f"Simulating runs {self._done + 1:,} to {self._done + len(runs):,}"
        summaries = self._runner.summaries(list(map(self._overrides, runs)), label)
        self._done += len(runs)
        return list(map(self._outcome, runs, summaries))

    def _overrides(self, run: Run) -> dict[str, Any]:
        keys = [self.keys[a] for a in run.profile]
        # A table, since a dotted key would split a scheduler's name at its own dots.
        each = dict(zip(self._names, keys, strict=True))
        # The scenario's own rule plays no part, and must not cost time or be refused.
        common = {
            "seed": run.seed,
            # The tables below must not change the default number of schedulers.
            "schedulers.count": len(self._names),
            "schedulers.toll": run.toll,
            "schedulers.sizing": keys[0]["sizing"],
        }
        return common | {"schedulers.each": each}

    def _outcome(self, run: Run, summary: Mapping[str, Any]) -> SchedulerFigures:
        figures = [summary["schedulers"][name] for name in self._names]
        noun = "workflows" if "workflows" in summary else "jobs"
        if noun == "workflows":
            figures = [{f: own.get(n, 0.0) for f, n in _OF_WORKFLOWS.items()} for own in figures]
        for name, own, a in zip(self._names, figures, run.profile, strict=True):
            if not own["finished_jobs"]:
                count = own["unfinished_jobs"]
                remedy = f"more {noun} or fewer schedulers" if not count else "other settings"
                raise InputError(
                    f"On seed {run.seed}, {name} finished none of its {count:,.10g} {noun} under "
                    f"{self.keys[a]['sizing']}, so it has no mean response time. "
                    f"The game needs {remedy}."
                )
        return SchedulerFigures(
            *(
                np.array([own.get(field, 0.0) for own in figures])
                for field in SchedulerFigures._fields
            )
        )


def _runs_table(simulator: Simulator) -> pd.DataFrame:
    players, runs = simulator.players, simulator.runs
    profiles, seeds, tolls = zip(*runs, strict=True)
    by_run = {"run": range(len(runs)), "seed": seeds, "toll": tolls}
    figures = zip(SchedulerFigures._fields, zip(*runs.values(), strict=True), strict=True)
    return pd.DataFrame(
        {name: np.repeat(values, len(players.schedulers)) for name, values in by_run.items()}
        | {"scheduler": np.tile(players.schedulers, len(runs))}
        | {"sizing": np.take(simulator.labels, profiles).ravel()}
        | {name: np.concatenate(values) for name, values in figures}
    )

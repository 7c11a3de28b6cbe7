"""Sizings or placements against the best simple rule, tuned for each of many scenarios."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conflict_sched.engine.running import prepare
from conflict_sched.errors import InputError
from conflict_sched.escaping import csv_table
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import Grid, Seeds
from conflict_sched.experiments.batch.metrics import Metrics, MetricsGiven, columns_of, read_metrics
from conflict_sched.experiments.batch.paper import Tabulated
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import (
    RESPONSE_TIME,
    WORKFLOW_RESPONSE_TIME,
    left_out_of,
    ratio_interval,
)
from conflict_sched.experiments.batch.store import Store
from conflict_sched.experiments.league import placements
from conflict_sched.experiments.league.entrants import Entrant, enter
from conflict_sched.experiments.league.placements import Keys
from conflict_sched.experiments.league.scenarios import Choice, Location, choose
from conflict_sched.experiments.league.tuning import Heats, best_rules
from conflict_sched.game.student import interval
from conflict_sched.scenario.combinations import check_support
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload.model.workload import Workload

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLE, PLOT = "league.csv", "league.png"
_SIZING, _MISSES = "schedulers.sizing", "missed_deadlines"
_SCORES = {
    _MISSES: "misses",
    RESPONSE_TIME: "response (s)",
    WORKFLOW_RESPONSE_TIME: "workflow response (s)",
}


@dataclass(frozen=True, eq=False, repr=False)
class League(Tabulated):
    """How each policy did against each scenario's best simple rule. A ratio below 1 is a win."""

    #: A row for each scenario and policy: the `metric`, the policy's mean `score`, the best `rule`
    #: and its `rule_score`, their `ratio` with its 95% `low` and `high`, and the policy's mean
    #: `unfinished_jobs`, `conflicts` and `predicted_conflicts`, with any `unfinished_workflows`.
    #: For a drawn cell, `about` gives its mode and its arrivals. `tuned` has any values found.
    table: pd.DataFrame
    seeds: tuple[int, ...]

    @property
    def standings(self) -> pd.DataFrame:
        """For each policy, the `geometric_mean` and the `worst` of its ratios.

        `low` and `high` are the mean's 95% interval, with the scenarios as a sample of their kind.
        """
        ratios = self.table.groupby("policy", sort=False)["ratio"]
        rows = {policy: standing(own.to_numpy()) for policy, own in ratios}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")

    def plot(self) -> "Figure":
        """Each scenario's ratios, with their intervals."""
        from conflict_sched.experiments.league.plot import plot_ratios

        return plot_ratios(self.table, len(self.seeds))

    def _caption(self) -> str:
        seeds = display.count(len(self.seeds), "seed")
        lines = [f"Each policy's score over the best rule's, on {seeds}. Below 1 is a win."]
        played = display.count(self.table["scenario"].nunique(), "scenario")
        for policy, mean, worst, low, high in self.standings.itertuples():
            spread = "" if np.isnan(low) else f" (95%: {low:.3f} to {high:.3f} over {played})"
            lines.append(f"{policy}: geometric mean {mean:.3f}{spread}, worst {worst:.3f}")
        if np.isinf(self.table["ratio"]).any():
            lines.append(
                "inf: the policy left more jobs unfinished than the rule did, or more workflows."
            )
        return "\n".join(lines)

    def _shown(self) -> pd.DataFrame:
        rows = self.table.drop_duplicates("scenario")
        shown = {
            "scenario": list(rows["scenario"]),
            **({"about": list(rows["about"].fillna(""))} if "about" in rows else {}),
            "score": [_SCORES[name] for name in rows["metric"]],
            "best rule": list(rows["rule"]),
            "its score": [display.number(score) for score in rows["rule_score"]],
        }
        ratios = {
            policy: list(map(display.with_margin, own["ratio"], own["high"]))
            for policy, own in self.table.groupby("policy", sort=False)
        }
        tuned = self.table.reindex(columns=["policy", "tuned"]).dropna()
        values = {
            f"{p}, tuned to": list(own) for p, own in tuned.groupby("policy", sort=False)["tuned"]
        }
        return pd.concat(map(pd.DataFrame, (shown, ratios, values)), axis=1)


def standing(ratios: np.ndarray) -> dict[str, float]:
    """The geometric mean of some ratios, their worst, and the mean's interval."""
    is_finite = np.isfinite(ratios).all()
    mean, low, high = np.exp(interval(np.log(ratios))) if is_finite else (np.inf, np.nan, np.nan)
    return {"geometric_mean": mean, "worst": ratios.max(), "low": low, "high": high}


def league(
    policy: Any = None,
    scenarios: Choice = None,
    *,
    placement: Any = None,
    tune: Mapping[str, Any] | None = None,
    trials: int = 24,
    traces: Location | Iterable[Location] = (),
    seeds: Seeds = 5,
    out: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
    overrides: Mapping[str, Any] | None = None,
) -> League:
    """Set a sizing policy, or a list or dict of them, against each scenario's best simple rule.

    `policy` is "nash" by default. With `placement`, the league is one of placements instead, whose
    rule is the best built-in placement. An entrant is a placement, or a dict of scenario keys that
    apply to it alone, and there may be a list or dict of them. All then share one sizing: `policy`,
    or else the scenario's.

    `scenarios` lists built-in scenarios, groups and scenario files, or is a dict of scenarios by
    name. The default is the group "drawn", which is "drawn-0-35": cells drawn at random. The group
    "all" has the named scenarios: the generated ones, and those of Google's 2011 trace if it has
    been fetched. `traces` adds a folder of that trace, or a .tr file.
    Placements have default scenarios of their own, and only the traces that are given.
    `overrides` sets keys in every scenario, for the rules too.

    `tune` gives ranges for the entrants' parameters, as `vary` does in `conflict_sched.tune`. They
    are tuned for each scenario, in up to `trials` trials, on seeds that nobody is scored on.

    The policies are scored on `seeds`, and the rules tuned on the two seeds after them. `out`,
    `address`, `workers` and `metrics` are those of `sweep`, so the same call resumes. Each metric
    adds a column to the table for the policy, and one with "rule_" before its name.

    Examples:
        >>> small = {"small": {"workload.jobs": 50}}
        >>> standings = conflict_sched.league("root:4", small, seeds=2, workers=1).standings
        >>> game = {"schedulers.placement_game": True}
        >>> done = conflict_sched.league(scenarios=small, placement=game, seeds=1, workers=1)
    """
    measures = read_metrics(metrics)
    grid = Grid.of({_SIZING: "nash" if policy is None else policy}, seeds, 0)
    sizings = {label: {_SIZING: sizing} for label, sizing in grid.axes[_SIZING].items()}
    given = sizings if placement is None else placements.entrants(placement)
    entrants = enter(given, tune, trials, are_placements=placement is not None)
    for keys in map(Entrant.example, entrants.values()) if placement is None else sizings.values():
        prepare(load_scenario(None, keys))
    if placement is None:
        contest = _Contest(entrants, best_rules, lambda rule: {_SIZING: rule})
    else:
        contest = _Contest(entrants, placements.best_placements, placements.opponent_keys)
        if len(sizings) > 1:
            raise InputError("A league of placements has one sizing for all, so name one policy.")
        if policy is not None:
            overrides = {**(overrides or {}), **next(iter(sizings.values()))}
    paths = [traces] if isinstance(traces, str | PathLike) else traces
    fixtures = choose(scenarios, paths, for_placements=placement is not None)
    # Tuning is slow, so an entrant that cannot run is refused first.
    for fixture in fixtures.values():
        for keys in map(Entrant.example, entrants.values()):
            check_support(load_scenario(load_scenario(fixture.scenario, overrides), keys))
    rows: list[dict[str, Any]] = []
    for name, fixture in fixtures.items():
        runner = Runner(fixture.scenario, overrides, fixture.generate, out, address, workers)
        played = runner.workload({"seed": grid.seeds[0]})
        about = {"about": fixture.about} if fixture.about else {}
        for metric in _metrics(played):
            found = list(_Match(name, runner, metric, measures).play(contest, grid.seeds))
            if any(row["ratio"] != 1 for row in found):
                break
        rows += [row | about for row in found]
    done = League(pd.DataFrame(rows), tuple(grid.seeds))
    if out is not None:
        _save(done, Store(out))
    return done


def _metrics(workload: Workload) -> list[str]:
    """The scores of a scenario. The next is used if everyone ties with the rule on one."""
    response = RESPONSE_TIME if workload.graph is None else WORKFLOW_RESPONSE_TIME
    has_deadlines = "deadline" in workload.jobs and workload.jobs["deadline"].notna().any()
    return [_MISSES, response] if has_deadlines else [response]


@dataclass(frozen=True)
class _Contest:
    """Who enters, by label, and how the rules that oppose them are found and set."""

    entrants: Mapping[str, Entrant]
    best_rules: Callable[[Callable[[Sequence[str]], list[Any]]], list[str]]
    rule_keys: Callable[[str], Keys]


@dataclass(frozen=True)
class _Match:
    """The runs of one scenario."""

    name: str
    runner: Runner
    metric: str
    measures: Metrics

    def play(self, contest: _Contest, seeds: list[int]) -> Iterator[dict[str, Any]]:
        def ranks(rules: Sequence[str], seeds: list[int]) -> list[tuple[float, float]]:
            return self._ranks(list(map(contest.rule_keys, rules)), seeds)

        self.runner.metrics = {}
        tuning = [max(seeds) + 1, max(seeds) + 2]
        finalists = contest.best_rules(Heats(ranks, tuning))
        # Choosing among the finalists in hindsight leaves any luck on the rules' side.
        _, rule = min(zip(ranks(finalists, seeds), finalists, strict=True))
        # An entrant gets no hindsight, but as many seeds as the rules have been chosen on.
        unseen = range(tuning[0], tuning[-1] + 1 + len(seeds))
        tuned = (
            e.tuned(self.runner, self.metric, unseen, self.name) for e in contest.entrants.values()
        )
        players, values = zip(*tuned, strict=True)
        self.runner.metrics = self.measures
        theirs, *others = self._runs([contest.rule_keys(rule), *players], seeds)
        if not np.isfinite(theirs[self.metric]).all():
            raise InputError(f"No job finishes in {self.name}, so it cannot score a policy.")
        for label, ours, found in zip(contest.entrants, others, values, strict=True):
            yield {
                "scenario": self.name,
                "policy": label,
                "metric": self.metric,
                "score": ours[self.metric].mean(),
                "rule": rule,
                "rule_score": theirs[self.metric].mean(),
                **self._ratio(ours, theirs),
                **ours.drop(columns=self.metric).mean(),
                **theirs[columns_of(self.measures, theirs)].mean().add_prefix("rule_"),
                **found,
            }

    def _runs(self, players: Sequence[Keys], seeds: list[int]) -> list[pd.DataFrame]:
        """For each player, a row for each seed."""
        changes = [keys | {"seed": seed} for keys in players for seed in seeds]
        unfinished = dict.fromkeys(["unfinished_jobs", left_out_of(self.metric)])
        columns = [self.metric, *unfinished, "conflicts", "predicted_conflicts"]
        runs = pd.json_normalize(self.runner.summaries(changes, self.name))
        runs = runs.reindex(columns=columns + columns_of(self.measures, runs)).astype(float)
        return [runs[first : first + len(seeds)] for first in range(0, len(runs), len(seeds))]

    def _ranks(self, players: Sequence[Keys], seeds: list[int]) -> list[tuple[float, float]]:
        runs = self._runs(players, seeds)
        return [(self._dropped(own), own[self.metric].fillna(math.inf).mean()) for own in runs]

    def _dropped(self, runs: pd.DataFrame) -> float:
        """What the score leaves out. Nobody may win by giving up on the slow ones."""
        return 0.0 if self.metric == _MISSES else runs[left_out_of(self.metric)].mean()

    def _ratio(self, ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, float]:
        if self._dropped(ours) > self._dropped(theirs):
            return {"ratio": math.inf, "low": math.nan, "high": math.nan}
        # No misses at all count as one, or a single scenario could decide the geometric mean.
        least = 1.0 if self.metric == _MISSES else 1e-9
        score, rule_score = (
            np.maximum(own[self.metric].to_numpy(), least) for own in (ours, theirs)
        )
        ratio, low, high = ratio_interval(score, rule_score)
        return {"ratio": ratio, "low": low, "high": high}


def _save(done: League, store: Store) -> None:
    image = BytesIO()
    done.plot().savefig(image, format="png")
    store.write(TABLE, csv_table(done.table).encode())
    store.write(PLOT, image.getvalue())

"""From a scenario and ranges of values to the best of them, scored on fresh seeds."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from conflict_sched.errors import InputError, RunError, whole_number
from conflict_sched.experiments.batch.grid import ARM, MAX_RUNS, Grid, Seeds
from conflict_sched.experiments.batch.metrics import MetricsGiven, columns_of, including
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.trials import Trials, stacked
from conflict_sched.experiments.compare.compare import Comparison
from conflict_sched.experiments.tune.result import TUNED, UNTUNED, Tuning
from conflict_sched.experiments.tune.scores import Scores
from conflict_sched.experiments.tune.search import (
    MAX_TRIALS,
    TRIALS,
    Trial,
    first_seeds,
    ranked,
    search,
)
from conflict_sched.experiments.tune.space import Space
from conflict_sched.scenario.loading import Source
from conflict_sched.workload.model.workload import Workload

#: The search's seeds lie this far on, so that those of any later comparison or sweep are fresh.
SEARCH_SEEDS_FROM = 1_000_000


def tune(
    scenario: Source = None,
    vary: Mapping[str, Any] | None = None,
    *,
    metric: Any = None,
    best: str | None = None,
    trials: int = TRIALS,
    seeds: Seeds = 10,
    fresh_seeds: Seeds = 10,
    at_once: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | Callable[[int], Workload] | None = None,
    out: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
) -> Tuning:
    """Search for the values that give the best `metric`, and score them on fresh seeds.

    `vary` maps dotted keys, or the names of your policy's parameters, to a range or a list. A range
    is "0.1..10" or (0.1, 10), and holds whole numbers if its ends are written so. It may be the
    number in a policy's name, as in "cap:1..512", and may stand in a list. Lists and dicts are
    otherwise as in `sweep`.

    `metric` is a figure of the summary, a metric's name or a function of a `Result`. By default it
    is the mean response time. `best` is "lowest" or "highest", by default as in tables. A trial
    that leaves more jobs unfinished ranks below one that leaves fewer.

    Up to `trials` settings are tried on a third of the `seeds`, and those that may beat the leader
    on all. A round has `at_once` trials, by default two for each key. The winner and the untuned
    scenario then run on `fresh_seeds`.
    A trial that fails ranks last. The other arguments are those of `sweep`, so the same call
    resumes, and more `trials` go on from where it ended. `workload` may also be a function that
    draws one from a seed.

    Examples:
        >>> cap = {"schedulers.sizing": "cap:1..512"}
        >>> best = conflict_sched.tune({"workload.jobs": 50}, cap, trials=6, fresh_seeds=2).best
    """
    if best not in (None, "lowest", "highest"):
        raise InputError(f'best should be "lowest" or "highest", not {best!r}.')
    trials = whole_number("trials", trials, 1, MAX_TRIALS)
    at_once = None if at_once is None else whole_number("at_once", at_once, 1, MAX_TRIALS)
    runner = Runner(scenario, overrides, workload, out, address, workers, metrics)
    asked = runner.metrics
    if metric is not None:
        metric, runner.metrics = including(metric, asked)
    space = Space.of({} if vary is None else vary, runner.scenario)
    searched, fresh = _seeds(seeds, fresh_seeds, runner.scenario.seed, trials)

    runs = Trials(runner)
    scores = Scores(runs, metric, best)
    tried = search(space, scores, searched, trials, at_once)
    winner = scores.winner(tried)

    results = _on_fresh_seeds(runs, space.overrides(winner.point), fresh)
    shown = tuple(columns_of(asked, results))
    comparison = Comparison(results, (ARM,), runner.stored_scenario(), str(scores.metric), shown)
    table = _table(space, tried, searched, scores.sign)
    total = int(table["seeds"].sum()) + len(results)
    reused = max(total - runs.simulated, 0)
    done = Tuning(space, winner.point, scores.sign, table, comparison, total, reused)
    if runner.store:
        done._write(runner.store)
    return done


def _seeds(seeds: Seeds, fresh_seeds: Seeds, first: int, trials: int) -> list[list[int]]:
    searched = Grid.of({}, seeds, (first + SEARCH_SEEDS_FROM) % 2**62).seeds
    if isinstance(fresh_seeds, Integral):
        whole_number("fresh_seeds", fresh_seeds, 1, MAX_RUNS)
    fresh = Grid.of({}, fresh_seeds, first).seeds
    if both := set(searched) & set(fresh):
        raise InputError(f"Seed {min(both)} is among the search's seeds, so it is not fresh.")
    if trials * len(searched) + 2 * len(fresh) > MAX_RUNS:
        raise InputError(f"The search may take over {MAX_RUNS:,} runs. Use fewer trials or seeds.")
    return [searched, fresh]


def _on_fresh_seeds(runs: Trials, winner: Mapping[str, Any], seeds: Sequence[int]) -> pd.DataFrame:
    untuned, tuned = runs.run([{}, winner], seeds, "Scoring on fresh seeds")
    # A policy whose parameters have no defaults cannot run untuned.
    arms = {UNTUNED: untuned} if untuned["error"].isna().any() else {}
    if tuned["error"].notna().all():
        raise RunError(f"The best trial failed on every fresh seed: {tuned['error'].iloc[0]}")
    return stacked(ARM, arms | {TUNED: tuned})


def _table(space: Space, tried: list[Trial], seeds: Sequence[int], sign: int) -> pd.DataFrame:
    ranks = {trial: rank for rank, trial in enumerate(ranked(tried), 1)}
    rows = [
        {
            **space.labels(trial.point),
            "rank": ranks[trial],
            "first_score": sign * trial.first.cost,
            "score": sign * trial.final.cost if trial.final else None,
            "unfinished": (trial.final or trial.first).left_out,
            "seeds": len(seeds if trial.final else first_seeds(seeds)),
            "error": trial.worse.error or None,
        }
        for trial in tried
    ]
    table = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="trial"))
    # A column of Parquet has one type, and a key's labels may be numbers and text.
    mixed = [key for key in space.choices if table[key].dtype == object]
    table = table.astype({"score": float, **dict.fromkeys([*mixed, "error"], "str")})
    figures = ["first_score", "score", "unfinished"]
    return table.assign(**table[figures].where(table[figures].abs() < float("inf")))

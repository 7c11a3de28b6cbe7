"""Every architecture on the same scenarios, with short and long jobs apart.

    python benchmarks/architectures.py SCENARIO ... [--seeds 5] [--plot FILE]

The probing architectures give each task a container and release it when the task ends, so the
others pull tasks and release each container. The longest tenth of the jobs are long. A second
table changes one setting of each rival, to show what its result depends on.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.game.student import interval
from conflict_sched.plotting import figure, log_scale
from conflict_sched.scenario.loading import load_scenario

SIZED = {"jobs.tasks": "pull", "jobs.release": "container"}
STALE = SIZED | {"schedulers.refresh": 2.0, "schedulers.placement": "latency-first"}
ARMS = {
    "shared, max": SIZED | {"schedulers.sizing": "max"},
    **{
        f"{name}, nash": SIZED | {"commit.architecture": name}
        for name in ("shared", "monolithic", "partitioned", "offers", "apollo")
    },
    "stale whole, nash": STALE,
    "ParSync, nash": STALE | {"schedulers.sync": "partitioned"},
    **{name: {"commit.architecture": name} for name in ("sparrow", "hawk", "eagle")},
}
KINDS = ("short", "long")
SPLIT = {"jobs.tasks": "split", "jobs.release": "job"}
FREE = {"schedulers.job_time": 0.0, "schedulers.container_time": 0.0}


def changes(scenario: str) -> dict[tuple[str, str], dict]:
    """Other settings of an architecture. One that a scenario has no use for is empty."""
    cell = load_scenario(scenario).cluster
    fewer = {"cluster.share": cell.share * (1 - cell.background), "cluster.background": 0.0}
    return {
        ("apollo", "Split tasks, held until the job ends"): SPLIT,
        ("offers", "Split tasks, held until the job ends"): SPLIT,
        ("offers", "A round after 0.01 s, and not 1 s"): {"commit.offer_interval": 0.01},
        ("sparrow", "At least 2 probes, and not 20"): {"probes.minimum": 2},
        ("hawk", "At least 2 probes, and not 20"): {"probes.minimum": 2},
        ("sparrow", "Decisions take no time"): FREE,
        **{
            (name, "Fewer machines in place of the background"): fewer if cell.background else {}
            for name in ("sparrow", "hawk", "eagle")
        },
    }


def dependence(scenario: str, seeds: int) -> dict[tuple[str, str], str]:
    """The mean response time with each change, over that with the architecture's defaults."""

    @cache
    def times(name: str, *change: tuple) -> np.ndarray:
        sizing = {"schedulers.sizing": "max"} if name in ("apollo", "offers") else {}
        keys = {"commit.architecture": name} | sizing | dict(change)
        results = conflict_sched.sweep(scenario, seeds=seeds, overrides=keys).results
        assert not results["unfinished_jobs"].any()
        return results["mean_response_time"].to_numpy()

    def shown(name: str, change: dict) -> str:
        ends = np.exp(interval(np.log(times(name, *change.items()) / times(name))))
        return "{} ({} to {})".format(*(f"{end:,.{2 * int(end < 10)}f}" for end in ends))

    return {row: shown(row[0], keys) if keys else "" for row, keys in changes(scenario).items()}


def by_length(result: conflict_sched.Result) -> dict[str, float]:
    jobs = result.jobs
    is_long = jobs["duration"] > jobs["duration"].quantile(0.9)
    return {
        "short": jobs["response_time"][~is_long].mean(),
        "long": jobs["response_time"][is_long].mean(),
    }


def measure(scenario: str, seeds: int) -> pd.DataFrame:
    sweep = conflict_sched.sweep(scenario, {"arm": ARMS}, seeds=seeds, metrics={"time": by_length})
    assert sweep.failed.empty and not sweep.results["unfinished_jobs"].any()
    return pd.concat({kind: sweep.means(f"time.{kind}").set_index("arm") for kind in KINDS}, axis=1)


def draw(tables: dict[str, pd.DataFrame], seeds: int, file: Path) -> None:
    fig, panels = figure(1, len(tables), size=(3.8 * len(tables) + 1, 4.2), sharey=True)
    for axes, (name, table) in zip(panels, tables.items(), strict=True):
        for kind, marker in zip(KINDS, "os", strict=True):
            means = table[kind]
            axes.plot(
                means["mean"] / means["mean"].min(), means.index, marker, label=f"{kind} jobs"
            )
        log_scale(axes, "x")
        axes.set(title=name, xlabel="mean response time, over the best")
    panels[0].invert_yaxis()
    panels[0].legend(title=f"{seeds} seeds")
    fig.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    tables = {Path(one).stem: measure(one, given.seeds) for one in given.scenarios}
    columns = [(name, kind) for name in tables for kind in KINDS]
    print("| |", " | ".join(f"{name}: {kind}" for name, kind in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for arm in ARMS:
        rows = (tables[name][kind].loc[arm] for name, kind in columns)
        cells = (
            f"{one['mean']:,.{int(one['mean'] < 100)}f} ± {one['high'] / one['mean'] - 1:.0%}"
            for one in rows
        )
        print(f"| {arm} |", " | ".join(cells), "|")
    if given.plot:
        draw(tables, given.seeds, given.plot)
    ratios = [dependence(one, given.seeds) for one in given.scenarios]
    print("\n| | Change |", " | ".join(tables), "|\n|---|---|" + "--:|" * len(tables))
    for name, change in ratios[0]:
        print(f"| `{name}` | {change} |", " | ".join(one[name, change] for one in ratios), "|")


if __name__ == "__main__":
    main()

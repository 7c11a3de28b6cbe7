"""Every architecture on the same scenarios, with short and long jobs apart.

    python benchmarks/architectures.py SCENARIO ... [--seeds 5] [--plot FILE]

The probing architectures give each task a container and release it when the task ends, so the
others pull tasks and release each container. The longest tenth of the jobs are long.
"""

import argparse
from pathlib import Path

import pandas as pd

import conflict_sched
from conflict_sched.plotting import figure, log_scale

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


if __name__ == "__main__":
    main()

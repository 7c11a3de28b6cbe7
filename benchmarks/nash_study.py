"""The figures of docs/league.md: `nash`, `best-response` and `solo` against tuned simple rules.

    python benchmarks/nash_study.py GOOGLE_2011_FOLDER GOOG_subtrace.tr --out runs/league
    python benchmarks/nash_study.py --parts drawn-36-71 --policies nash

It prints the page's tables as Markdown: the drawn cells, the named scenarios, and other cuts of the
traces. Without the traces it plays only generated jobs. It resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.experiments.league.league import League, standing

POLICIES = ["nash", "best-response", "solo"]
PARTS = ["drawn-0-35", "drawn-36-71", "all", "held-out", "slowdowns"]


def held_out(google: Path, tr: Path) -> dict[str, dict]:
    """Other hours, loads and cells of the same traces, on which nothing was shaped."""
    trace = {"workload.format": "google-2011", "workload.path": google, "workload.parts": "0-13"}
    cell = trace | {"cluster.background": 0.6, "schedulers.container_time": 0.1}
    slots = {"workload.format": "tr", "workload.path": tr, "cluster.cpu": 4.0}
    return {
        "google-early": cell | {"cluster.share": 0.2, "workload.end": 36_000},
        "google-late": cell | {"cluster.share": 0.25, "workload.start": 36_000},
        "google-faster": cell | {"cluster.share": 0.4, "workload.load_scale": 2.0},
        "google-32-schedulers": cell | {"cluster.share": 0.3, "schedulers.count": 32},
        "google-tight-deadlines": cell | {"cluster.share": 0.35, "workload.deadline_factor": 2.0},
        "tr-roomy": slots | {"cluster.machines": 2000, "schedulers.container_time": 0.05},
        "tr-half": slots | {"cluster.machines": 600, "workload.sample": 0.5},
    }


def slowdowns(google: Path) -> pd.DataFrame:
    """Mean response time and bounded slowdown on the contended cell, over ten seeds."""

    def figures(sizing: str, seed: int) -> tuple[float, float]:
        changes = {"workload.path": google, "schedulers.sizing": sizing, "seed": seed}
        jobs = conflict_sched.run("google-contended", changes).jobs
        slowdown = (jobs["response_time"] / jobs["longest_task"].clip(10)).clip(1)
        return jobs["response_time"].mean(), slowdown.mean()

    sizings = ("nash", "cap:200", "max")
    means = [np.mean([figures(sizing, seed) for seed in range(10)], axis=0) for sizing in sizings]
    return pd.DataFrame(means, sizings, ["response time (s)", "bounded slowdown"])


def markdown(rows: list[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(rows[0]) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def summed_up(table: pd.DataFrame) -> list[str]:
    """For each policy, the geometric mean with its interval over these scenarios, and the worst."""
    found = (standing(own.to_numpy()) for _, own in table.groupby("policy", sort=False)["ratio"])
    form = "{geometric_mean:.2f} ({low:.2f} to {high:.2f}), worst {worst:.2f}"
    return [form.format(**one) for one in found]


def by_kind(done: League) -> str:
    """Drawn cells, by their mode and by their arrivals."""
    table, kinds = done.table, done.table["about"].str.split(", ", expand=True)
    groups = [*table.groupby(kinds[0], sort=False), *table.groupby(kinds[1], sort=False)]
    rows = [
        [name, str(own["scenario"].nunique()), *summed_up(own)]
        for name, own in (*groups, ("**All**", table))
    ]
    return markdown([["Cells", "Count", *(f"`{p}`" for p in done.standings.index)], *rows], 1)


def by_scenario(done: League) -> str:
    rows = [["Scenario", "Best rule", "Its score", *(f"`{p}`" for p in done.standings.index)]]
    for name, own in done.table.groupby("scenario", sort=False):
        first = own.iloc[0]
        unit = "misses" if first["metric"] == "missed_deadlines" else "s"
        score = f"{first['rule_score']:,.{int(first['rule_score'] < 100)}f} {unit}"
        ratios = (f"{one.ratio:.2f} ± {one.high - one.ratio:.2f}" for one in own.itertuples())
        rows.append([name, f"`{first['rule']}`", score, *ratios])
    return markdown([*rows, ["**Geometric mean**", "", "", *summed_up(done.table)]], 2)


def foresight(done: League) -> str:
    own = done.table.query("policy == 'nash' and conflicts > 1000")
    low, high = (own["predicted_conflicts"] / own["conflicts"]).agg(["min", "max"])
    return f"Past 1,000 conflicts, `nash` predicts {low:.2f} to {high:.2f} times their number."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("google", "tr", "--out"):
        parser.add_argument(name, nargs="?", type=lambda text: Path(text).resolve())
    parser.add_argument("--parts", nargs="+", default=PARTS, help="or any group of the league")
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    traces = [path for path in (given.google, given.tr) if path]
    for part in given.parts:
        print(f"\n## {part}\n", flush=True)
        if part in ("held-out", "slowdowns") and not given.tr:
            print("This needs the traces.")
        elif part == "slowdowns":
            print(slowdowns(given.google))
        else:
            done = conflict_sched.league(
                given.policies,
                held_out(*traces) if part == "held-out" else part,
                traces=traces if part == "all" else (),
                out=given.out and given.out / part,
                workers=given.workers,
            )
            table = by_kind if "about" in done.table else by_scenario
            print(table(done), foresight(done), sep="\n\n", flush=True)


if __name__ == "__main__":
    main()

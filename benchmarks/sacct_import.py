"""Time the import of a sacct log against pandas.read_csv, and on ten times its rows.

python benchmarks/sacct_import.py [--rows 1000000] [--times 10] [--narrow]

The log is made up, in Open XDMoD's 26 columns or with --narrow in the fewest that can be read.
A third of its jobs are in arrays, and every row is a job, which is the most work for the reader.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from trace_import import apart, show, timed

from conflict_sched.workload import load
from conflict_sched.workload.formats.sacct.layout import XDMOD
from conflict_sched.workload.store.parquet import write

NARROW = ["JobID", "Submit", "Start", "Elapsed", "NCPUS"]
ROWS_AT_ONCE = 250_000


def clock(seconds: np.ndarray) -> list[str]:
    return [
        f"{s // 86400}-" * (s >= 86400) + f"{s // 3600 % 24:02}:{s // 60 % 60:02}:{s % 60:02}"
        for s in seconds.tolist()
    ]


def some_jobs(first: int, count: int) -> pd.DataFrame:
    draw, ids = np.random.default_rng(first), np.arange(first, first + count)
    submit = np.datetime64("2024-01-01T00:00:00") + ids // 3 * 30
    start = submit + draw.exponential(600, count).astype(int)
    elapsed = draw.lognormal(7, 2, count).clip(0, 7 * 86400).astype(int)
    nodes, user = draw.choice([1, 1, 1, 2, 4, 16], count), draw.integers(500, size=count)
    cpus, gigabytes = nodes * draw.choice([1, 4, 8, 32], count), draw.integers(1, 200, count)
    tres = [
        f"cpu={c},mem={m * n}G,node={n}" for c, m, n in zip(cpus, gigabytes, nodes, strict=True)
    ]
    columns = [
        [f"{n - n % 9}_{n % 9}" if n % 9 < 3 else n for n in ids.tolist()],
        *(ids, "cluster", draw.choice(["main", "short", "long"], count), "normal"),
        *([f"{kind}{n}" for n in user // share] for kind, share in (("account", 10), ("group", 5))),
        *(user // 5, [f"user{n}" for n in user], user),
        *map(np.datetime_as_string, (submit, submit, start, start + elapsed)),
        *(clock(elapsed), "0:0", draw.choice(["COMPLETED", "FAILED"], count), nodes, cpus, cpus),
        *([f"{m}Gn" for m in gigabytes], tres, tres, clock((elapsed // 3600 + 1) * 3600)),
        [f"n[{a}-{a + n - 1}]" for a, n in zip(draw.integers(900, size=count), nodes, strict=True)],
        [f"run-{n:x}" for n in draw.integers(2**20, size=count)],
    ]
    return pd.DataFrame(dict(zip(XDMOD.split(","), columns, strict=True)))


def write_log(path: Path, rows: int, narrow: bool) -> None:
    for first in range(0, rows, ROWS_AT_ONCE):
        jobs = some_jobs(first, min(ROWS_AT_ONCE, rows - first))
        jobs = jobs[NARROW] if narrow else jobs
        jobs.to_csv(path, sep="|", index=False, header=not first, mode="a")


def read_with_pandas(path: Path) -> None:
    pd.read_csv(path, sep="|")


def import_log(path: Path) -> None:
    write(load(path), path.with_suffix(".parquet"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--narrow", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        log, longer = Path(scratch, "log.sacct"), Path(scratch, "longer.sacct")
        apart(write_log, log, options.rows, options.narrow)
        rounds = [
            [apart(timed, work, log) for work in (read_with_pandas, import_log)] for _ in range(3)
        ]
        baseline, once = map(min, zip(*rounds, strict=True))
        show("pandas.read_csv", baseline, baseline)
        show("import, against pandas", once, baseline)
        if options.times > 1:
            apart(write_log, longer, options.rows * options.times, options.narrow)
            show(f"{options.times} times, against 1", apart(timed, import_log, longer), once)


if __name__ == "__main__":
    main()

"""Time the import of Google's 2011 trace against pandas.read_csv, and on a multiple of it.

python benchmarks/trace_import.py FOLDER [--times 10]

FOLDER holds task_events and machine_events. The larger input repeats its parts, later in time and
under new job ids. Each measurement has a process of its own, and leaves out Python's start-up.
"""

import argparse
import gzip
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from peak_memory import peak_bytes

from conflict_sched import progress
from conflict_sched.workload.loading import load_workload, settings_for
from conflict_sched.workload.store.parquet import write

NEW_IDS = 10**11


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("task_events/part-*"))


def read_with_pandas(folder: Path) -> None:
    for part in parts(folder):
        pd.read_csv(part, header=None)


def import_trace(folder: Path) -> None:
    progress.enabled = False
    with tempfile.TemporaryDirectory() as scratch:
        workload = load_workload(settings_for(folder, {"format": "google-2011"}), cache=False)
        write(workload, Path(scratch, "trace.parquet"))


def timed(work: Callable[[Path], None], folder: Path) -> Cost:
    cpu, wall = time.process_time(), time.perf_counter()
    work(folder)
    return Cost(time.process_time() - cpu, time.perf_counter() - wall, peak_bytes() / 1e6)


def apart(function: Callable, *arguments: object) -> Cost:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def repeat_trace(folder: Path, copy: Path, times: int) -> None:
    shutil.copytree(folder / "machine_events", copy / "machine_events")
    (copy / "machine_events").chmod(0o755)
    (copy / "task_events").mkdir()
    names = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
    plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    tables = [pyarrow.csv.read_csv(part, names) for part in parts(folder)]
    span = tables[-1][0][-1].as_py()
    # The jobs from before the trace keep their ids, so that every copy leaves them out.
    old = tables[0][2].to_numpy()[tables[0][0].to_numpy() == 0]
    for number, table in enumerate(tables * times):
        turn, jobs = number // len(tables), table[2].to_numpy()
        table = table.set_column(0, "time", pa.array(table[0].to_numpy() + turn * span))
        table = table.set_column(2, "job", pa.array(jobs + ~np.isin(jobs, old) * turn * NEW_IDS))
        with gzip.open(copy / f"task_events/part-{number:05}-of-00500.csv.gz", "wb", 1) as file:
            pyarrow.csv.write_csv(table, file, plain)


def show(label: str, cost: Cost, base: Cost) -> None:
    print(
        f"{label:<22}{cost.cpu:7.2f} s CPU ({cost.cpu / base.cpu:5.2f}x)"
        f"{cost.wall:7.2f} s wall ({cost.wall / base.wall:5.2f}x){cost.megabytes:7.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    options = parser.parse_args()
    rounds = [
        (apart(timed, read_with_pandas, options.folder), apart(timed, import_trace, options.folder))
        for _ in range(3)
    ]
    baseline, once = map(min, zip(*rounds, strict=True))
    show("pandas.read_csv", baseline, baseline)
    show("import, against pandas", once, baseline)
    if options.times > 1:
        with tempfile.TemporaryDirectory() as scratch:
            apart(repeat_trace, options.folder, Path(scratch), options.times)
            show(
                f"{options.times} times, against 1", apart(timed, import_trace, Path(scratch)), once
            )


if __name__ == "__main__":
    main()

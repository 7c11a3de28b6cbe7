"""The jobs whose shapes are typical, for `fgd` and for the measure of fragmentation."""

from pathlib import Path

import pandas as pd

from conflict_sched.cluster.devices import GPU
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.loading import load


def typical_jobs(scenario: Scenario) -> pd.DataFrame | None:
    """Those of `ranking.typical_file`, if it is set."""
    path = scenario.ranking.typical_file
    return None if path is None else scenario.read(path, _read_typical)


def _read_typical(path: Path) -> pd.DataFrame:
    jobs = load(path).jobs
    if GPU not in jobs or jobs.empty:
        raise InputError(f"ranking.typical_file: {path} has no jobs with a column gpu.")
    return jobs

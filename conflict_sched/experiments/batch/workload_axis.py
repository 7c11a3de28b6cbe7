"""Overrides whose `workload` is a whole workload, or a file of one, in place of a table of keys."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario, load_scenario
from conflict_sched.workload.catalogue import format_of
from conflict_sched.workload.loading import GIVEN
from conflict_sched.workload.model.workload import Workload

WORKLOAD = "workload"
#: Where the column `workload` has the labels of an axis, the summary's own goes by this name.
WORKLOAD_NAME = "workload_name"


def own_workload(change: Mapping[str, Any]) -> Workload | None:
    source = change.get(WORKLOAD)
    return source if isinstance(source, Workload) else None


def varied_scenario(scenario: Scenario, change: Mapping[str, Any]) -> Scenario:
    """A workload replaces the scenario's source. Keys for windows and load still apply."""
    source = change.get(WORKLOAD)
    if source is None or isinstance(source, Mapping):
        return load_scenario(scenario, change)
    keys = {key: value for key, value in change.items() if key != WORKLOAD}
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"workload: {path} does not exist.")
        keys = {"workload.format": format_of(path), "workload.path": path, **keys}
    elif not isinstance(source, Workload):
        raise InputError(
            f"A value of workload cannot be a {type(source).__name__}. Give a Workload, as from "
            "conflict_sched.workload.from_pandas, a path, or a dict of keys."
        )
    return load_scenario(load_scenario(scenario, GIVEN), keys)

"""The league's scenarios: generated ones, those of the public traces at hand, and the user's."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from conflict_sched.errors import InputError, suggestion
from conflict_sched.experiments.league.drawn import ROUND, draw_cell
from conflict_sched.experiments.league.generated import equal_slots, mixed_sizes, short_tasks
from conflict_sched.scenario.examples import example_files, scenario_file
from conflict_sched.scenario.loading import Source, load_scenario
from conflict_sched.workload.loading import load
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.store.cache import cache_folder

Location = str | PathLike[str]
Choice = Location | Iterable[Location] | Mapping[str, Source] | None

#: The groups: every scenario that has a name of its own, and the first round of drawn cells.
ALL, DRAWN = "all", "drawn"
MAX_DRAWN = 1000

_CONTENDED = {"cluster.share": 0.25, "cluster.background": 0.6, "schedulers.container_time": 0.1}
#: Changes to the contended cell, for Google's trace and for the synthetic workload like it.
_GOOGLE_CELLS: dict[str, dict[str, Any]] = {
    "contended": {},
    "deadlines": {"workload.deadline_factor": 4.0},
    "pull": {"jobs.tasks": "pull", "jobs.release": "container"},
    "stale": {"cluster.share": 0.35, "schedulers.refresh": 60.0},
    "strict": {
        "cluster.share": 0.5,
        "commit.detect": "sequence",
        "commit.accept": "all-or-nothing",
    },
    "whole": {"cluster.share": 1.0, "schedulers.container_time": 0.005},
    "window": {"cluster.share": 0.35, "workload.start": 18_000, "workload.end": 54_000},
    "wrong-estimates": {"workload.estimate_error": 4.0},
}
_SHORT_CELL = {
    "cluster.machines": 1000,
    "cluster.cpu": 4.0,
    "cluster.memory": 16.0,
    "schedulers.count": 16,
    "schedulers.container_time": 0.02,
}
_SHORT_CELLS: dict[str, dict[str, Any]] = {
    "short-tasks": {},
    "short-tasks-deadlines": {"workload.deadline_factor": 6.0},
    "short-tasks-packed": {"cluster.machines": 1300, "schedulers.placement": "best-fit"},
}
#: Small, because most placements score every machine in each decision.
_PLACING_CELL = _SHORT_CELL | {"cluster.machines": 300}
_PLACING_CELLS: dict[str, dict[str, Any]] = {
    "busy": {},
    "stale": {"schedulers.refresh": 2.0},
    "strict": {"commit.detect": "sequence", "commit.accept": "all-or-nothing"},
}
#: For jobs that take one slot a task: the share of the cell's slots that they offer to fill.
_SLOT_LOADS = {"busy": 0.9, "overload": 1.5}
_SLOTS_A_MACHINE, _GENERATED_SLOTS = 4, 4700


@dataclass(frozen=True)
class Fixture:
    """A scenario of the league. `generate` draws its jobs from a seed, if no scenario key can."""

    scenario: Source
    generate: Callable[[int], Workload] | None = None
    #: What kind of cell it is, if its name does not say.
    about: str = ""


def choose(
    choice: Choice, traces: Iterable[Location], for_placements: bool = False
) -> dict[str, Fixture]:
    """Scenarios by name. A choice is a built-in scenario or example, a group, or a file."""
    if isinstance(choice, Mapping):
        chosen = {str(name): Fixture(load_scenario(source)) for name, source in choice.items()}
    else:
        paths = [Path(trace).expanduser() for trace in traces]
        sizing, placing, given = _generated(), _placing(), _from_traces(paths)
        items = [choice] if isinstance(choice, str | PathLike) else list(choice or ())
        # Reading Google's trace takes seconds, and drawn cells have no use for it.
        may_name = any(not _drawn(str(item)) for item in items)
        fetched = _fetched() if may_name and not any(path.is_dir() for path in paths) else {}
        known, chosen = sizing | placing | fetched | given, {}
        usual = (placing if for_placements else sizing | fetched) | given
        for item in items or ([ALL] if for_placements else [DRAWN, *given]):
            for name, fixture in (usual if item == ALL else _look_up(str(item), known)).items():
                if chosen.setdefault(name, fixture) is not fixture:
                    raise InputError(f"Two scenarios are named {name!r}. Rename {item}.")
    if not chosen:
        raise InputError("A league needs at least one scenario.")
    return chosen


def _look_up(item: str, known: dict[str, Fixture]) -> dict[str, Fixture]:
    if item in known:
        return {item: known[item]}
    if numbers := _drawn(item):
        return {f"{DRAWN}-{number}": _drawn_fixture(number) for number in numbers}
    if Path(item).suffix == ".toml" or scenario_file(Path(item)).is_file():
        return {Path(item).stem: Fixture(load_scenario(item))}
    raise InputError(
        f"{item!r} is neither a scenario file nor one of the league's scenarios at hand. "
        + suggestion(item, [*known, *example_files(), ALL, DRAWN])
    )


def _drawn(item: str) -> range:
    """The cells that "drawn", "drawn-7" or "drawn-36-71" stands for. Other names have none."""
    if item == DRAWN:
        return range(ROUND)
    if not (found := re.fullmatch(DRAWN + r"-([0-9]{1,9})(?:-([0-9]{1,9}))?", item)):
        return range(0)
    numbers = range(int(found[1]), int(found[2] or found[1]) + 1)
    if not 1 <= len(numbers) <= MAX_DRAWN:
        raise InputError(f"{item} should name from 1 to {MAX_DRAWN:,} cells, as drawn-36-71 does.")
    return numbers


@cache
def _drawn_fixture(number: int) -> Fixture:
    cell = draw_cell(number)
    return Fixture(cell.scenario, cell.workload, f"{cell.mode}, {cell.arrivals}")


def _generated() -> dict[str, Fixture]:
    fixtures = _google_cells("synthetic", {"workload.jobs": 15_000, "workload.machines": 12_500})
    brief = {"workload.jobs": 1000, "schedulers.count": 4}
    burst = {"workload.jobs": 2000, "workload.machines": 4000, "workload.load_scale": 10.0}
    burst |= {"cluster.share": 1.0, "schedulers.container_time": 0.02}
    fixtures["synthetic-brief"] = Fixture(_CONTENDED | brief)
    fixtures["synthetic-burst"] = Fixture(_CONTENDED | brief | burst)
    for name, keys in _SHORT_CELLS.items():
        fixtures[name] = Fixture(_SHORT_CELL | keys, partial(short_tasks, 4000, 3000))
    for name, keys in _slot_cells("slots", _GENERATED_SLOTS).items():
        fixtures[name] = Fixture(keys, partial(equal_slots, 10_000, _GENERATED_SLOTS))
    return fixtures


def _placing() -> dict[str, Fixture]:
    """Cells in which placements collide, and one in which they leave room in useless pieces."""
    jobs = partial(short_tasks, 600, 800, tasks=20)
    fixtures = {name: Fixture(_PLACING_CELL | keys, jobs) for name, keys in _PLACING_CELLS.items()}
    mixed = _PLACING_CELL | {"cluster.machines": 100, "schedulers.count": 4}
    fixtures["fragmented"] = Fixture(mixed, partial(mixed_sizes, 1000, 320))
    return {f"placing-{name}": fixture for name, fixture in fixtures.items()}


def _google_cells(prefix: str, workload: dict[str, Any]) -> dict[str, Fixture]:
    cells = _GOOGLE_CELLS.items()
    return {f"{prefix}-{name}": Fixture(workload | _CONTENDED | keys) for name, keys in cells}


def _slot_cells(prefix: str, offered: float) -> dict[str, dict[str, Any]]:
    return {
        f"{prefix}-{name}": {
            "cluster.machines": max(round(offered / load / _SLOTS_A_MACHINE), 1),
            "cluster.cpu": float(_SLOTS_A_MACHINE),
            "schedulers.container_time": 0.02,
        }
        for name, load in _SLOT_LOADS.items()
    }


def _fetched() -> dict[str, Fixture]:
    folder = cache_folder() / "google-2011"
    try:
        return _google(folder) if folder.is_dir() else {}
    except InputError as error:
        warnings.warn(f"The league leaves out Google's trace. {error}", stacklevel=1)
        return {}


def _from_traces(paths: Iterable[Path]) -> dict[str, Fixture]:
    fixtures: dict[str, Fixture] = {}
    for path in paths:
        found = _google(path) if path.is_dir() else _tr(path)
        if found.keys() & fixtures.keys():
            raise InputError(f"{path} is a second trace of its format. Give it a scenario file.")
        fixtures |= found
    return fixtures


def _google(path: Path) -> dict[str, Fixture]:
    keys = {"format": "google-2011", "path": str(path), "parts": "0-13"}
    load(**keys)
    return _google_cells("google", {f"workload.{key}": value for key, value in keys.items()})


def _tr(path: Path) -> dict[str, Fixture]:
    offered = load(path, format="tr").offered_load()["cpu"]
    if not offered:
        raise InputError(f"{path} offers no steady load, so no cell can be sized for it.")
    workload = {"workload.format": "tr", "workload.path": str(path)}
    return {name: Fixture(workload | keys) for name, keys in _slot_cells("tr", offered).items()}

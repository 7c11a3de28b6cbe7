"""Prints the functions that write to each array of jobs and claims. Needs NUMBA_DISABLE_JIT=1."""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

import conflict_sched
from conflict_sched.compiled.state import State
from conflict_sched.compiled.table import Table
from conflict_sched.engine import local
from conflict_sched.simulation.simulation import Simulation
from tests.simulation.cells import ARCHITECTURES, PROBING
from tests.simulation.drawn import draw_scenario

PACKAGE = Path(conflict_sched.__file__).parent
WATCHED = ("progress", "waiting", "work", "claims", "blocks", "smallest", "losses")
writers = defaultdict(set)


class Watched(np.ndarray):
    """A slice or a row of one is watched too, under the same name."""

    def __array_finalize__(self, source):
        is_view = isinstance(source, Watched) and np.may_share_memory(self, source)
        self.name = source.name if is_view else None

    def __setitem__(self, index, value):
        code = sys._getframe(1).f_code
        if self.name and Path(code.co_filename).is_relative_to(PACKAGE):
            file = Path(code.co_filename).relative_to(PACKAGE).as_posix()
            writers[self.name].add(f"{file}:{code.co_name}")
        super().__setitem__(index, value)


def watch(state: State, prefix):
    if isinstance(state, Table):
        state._resize(1_000_000)  # a column that grew would no longer be watched
    for name, value in vars(state).items():
        if type(value) is np.ndarray and not name.startswith("_") and value.flags.writeable:
            vars(state)[name] = value.view(Watched)
            vars(state)[name].name = f"{prefix}.{name}"


def begin(scenario, workload, lean):
    """In place of the local engine. Some runs poll for days, and their start shows enough."""
    simulation = Simulation(scenario, workload)
    for part in WATCHED:
        watch(getattr(simulation.run, part), part)
    simulation.advance(most=2000)
    raise StopIteration


if __name__ == "__main__":
    local.simulate = begin
    for seed, architecture in enumerate(3 * (["shared"] * 4 + ARCHITECTURES + PROBING)):
        with suppress(StopIteration):
            draw_scenario(f"writers {seed}", architecture).run()
    print(json.dumps({name: sorted(places) for name, places in writers.items()}))

"""The machines of a run, and what the background leaves of them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from conflict_sched.cluster.invented import (
    DEFAULT_MACHINES,
    DEFAULT_SIZE,
    as_pods_ask,
    invented_cell,
    usual_machine,
)
from conflict_sched.cluster.labels.spelling import as_jobs_spell_them
from conflict_sched.compiled.state import Floats, Ints
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.cluster import ClusterSettings
from conflict_sched.seeds import generator
from conflict_sched.workload.model.selectors import HOSTNAME
from conflict_sched.workload.model.workload import USUAL_MACHINE, Workload

GIVEN, WORKLOAD, INFERRED, INVENTED = "given", "workload", "inferred", "invented"
_HOST = rf"(^|;){re.escape(HOSTNAME)}=[^;]*"


def cell_source(settings: ClusterSettings, workload: Workload) -> str:
    """Where a run's machines come from. A count alone does not say what they are like."""
    if settings.alike or settings.machines_file:
        return GIVEN
    if workload.machines is None:
        return INVENTED
    return INFERRED if workload.report.get("machines_inferred") else WORKLOAD


def choose_machines(
    settings: ClusterSettings, own: pd.DataFrame | None, workload: Workload, seed: int
) -> pd.DataFrame:
    """The table of machines. `own` holds those that a file or the workload gives."""
    if cell_source(settings, workload) == INVENTED:
        machines = invented_cell(workload, settings.machines)
    elif settings.alike:
        machines = _alike(settings, own, workload)
    else:
        assert own is not None
        mixed_in = workload.resources if settings.mix == "kept" else ()
        machines = _resized(own, settings.machines or len(own), seed, mixed_in)
    is_made_up = settings.alike or own is None
    if is_made_up and "pod_labels" in workload.jobs and USUAL_MACHINE in workload.extras:
        machines = as_pods_ask(machines, workload.jobs)
    if machines.empty:
        raise InputError("The workload's table of machines is empty. Set cluster.machines and cpu.")
    machines = _resized(machines, max(round(settings.share * len(machines)), 1), seed)

    if "pods" in workload.resources and "pods" not in machines and USUAL_MACHINE in workload.extras:
        machines = machines.assign(pods=workload.extras[USUAL_MACHINE]["pods"].iloc[0])
    machines = as_jobs_spell_them(machines, workload.jobs)
    for name in workload.resources:
        if name not in machines and workload.jobs[name].any():
            raise InputError(
                f"Jobs ask for {name!r}, which the machines do not have. Set "
                f"cluster.resources.{name}, or add the column to a machines file. If it is not a "
                "resource, list those that are in workload.resources."
            )
    return machines.assign(**{name: 0.0 for name in workload.resources if name not in machines})


def left_by_background(background: float, machines: int, seed: int) -> Floats:
    """The share of each machine that the run may use."""
    spread = min(background, 1 - background)
    return 1 - background - generator(seed, "background").uniform(-spread, spread, machines)


def _alike(settings: ClusterSettings, own: pd.DataFrame | None, workload: Workload) -> pd.DataFrame:
    """A size that is not stated follows the workload, since 4 and 16 may not be in its units."""
    machine = usual_machine(workload)
    for name in DEFAULT_SIZE.keys() & workload.resources:
        if own is not None and name in own and len(own):
            machine[name] = own[name].mean()
        machine[name] = workload.jobs[name].to_numpy().max(initial=machine[name])
    stated = settings.model_dump(include={"cpu", "memory"}, exclude_none=True)
    # The engine's own type, so that the containers table needs no copy of the column.
    names = np.arange(settings.machines or DEFAULT_MACHINES, dtype=np.int32)
    return pd.DataFrame({"machine": names, **machine | stated | settings.resources})


def _resized(
    machines: pd.DataFrame, count: int, seed: int, mixed_in: Sequence[str] = ()
) -> pd.DataFrame:
    """Drawn so that, for one seed, a smaller cell is part of a larger one.

    With `mixed_in`, which names the resources, the seed chooses only among machines of one kind.
    """
    if count == len(machines) or machines.empty:
        return machines.reset_index(drop=True)
    order = generator(seed, "machines").permutation(len(machines))
    for kinds in _kinds(machines, mixed_in) if mixed_in else ():
        order = order[_in_proportion(kinds[order])]
    drawn = machines.iloc[np.sort(np.resize(order, count))].reset_index(drop=True)
    if count < len(machines):
        return drawn
    if "labels" not in drawn or not drawn["labels"].str.count(_HOST).any():
        return drawn.assign(machine=np.arange(count))
    # Pods name their nodes, so these keep their names. A copy is a host of its own.
    copy, names = drawn.groupby("machine").cumcount(), drawn["machine"].astype("str")
    return drawn.assign(
        machine=names.where(copy == 0, names + "#" + (copy + 1).astype("str")),
        labels=drawn["labels"].where(copy == 0, _without_host(drawn["labels"])),
    )


def _without_host(labels: pd.Series) -> pd.Series:
    return labels.str.replace(_HOST, "", regex=True).str.lstrip(";")


def _kinds(machines: pd.DataFrame, resources: Sequence[str]) -> list[Ints]:
    """Numbers for the machines: equal where all but the names are, and then where the sizes are.

    The mix of sizes matters most, so it is the last to be put in proportion.
    """
    traits = machines.drop(columns="machine")
    if "labels" in traits:
        traits["labels"] = _without_host(traits["labels"])
    sizes = [name for name in traits if name in resources]
    every = [*sizes, *traits.columns.difference(sizes)]
    return [traits.groupby(by, dropna=False).ngroup().to_numpy() for by in (every, sizes) if by]


def _in_proportion(kinds: Ints) -> Ints:
    """An order of the machines in which the first so many have the mix of them all.

    Neighbouring kinds take turns by Sainte-Laguë's rule, then pairs of them do, and so on. If all
    took turns at once, a small cell would get none of the rare kinds, however many they are in all.
    The machines of one kind keep their order.
    """
    order = kinds.argsort(kind="stable")
    kinds = kinds[order]
    while kinds[-1]:
        place = np.arange(len(kinds)) - kinds.searchsorted(kinds)
        turn = (place + 0.5) / np.bincount(kinds)[kinds]
        kinds = kinds // 2
        order = order[np.lexsort((turn, kinds))]
    return order

"""A file of machines: a table, Kubernetes' nodes, or Slurm's."""

from pathlib import Path

import pandas as pd

from conflict_sched.workload.formats.kubernetes.documents import holds_objects, read_objects
from conflict_sched.workload.formats.kubernetes.nodes import node_table, unmodelled
from conflict_sched.workload.formats.kubernetes.schema import counted
from conflict_sched.workload.formats.slurm import sinfo
from conflict_sched.workload.formats.slurm.cell import slurm_machines, slurm_site
from conflict_sched.workload.formats.slurm.site import Site
from conflict_sched.workload.model.machines import AMOUNTS, USUAL, checked_machines
from conflict_sched.workload.parsing.file_hints import naming_the_kind
from conflict_sched.workload.parsing.tables import read_table


def read_machines(path: str | Path) -> pd.DataFrame:
    """The machines of a table, of Kubernetes or of Slurm, checked as `check_machines` does."""
    path = Path(path)
    if holds_objects(path):
        return checked_machines(node_table(read_objects(path), path))
    if nodes := slurm_machines(path):
        return checked_machines(nodes)
    with naming_the_kind(path, None):
        table = read_table(path, (), numbers=AMOUNTS, usual=USUAL)
    if sinfo.is_sinfo(table.written.values(), path):
        table = sinfo.sinfo_machines(sinfo.sheet_rows(table), path)
    return checked_machines(table)


def read_site(path: str | Path) -> Site:
    """What a file of machines says of its scheduler, which for most kinds of file is nothing."""
    path = Path(path)
    if not holds_objects(path):
        return slurm_site(path)
    named = counted(unmodelled(read_objects(path)))
    return Site(not_modelled=(named,) if named else ())

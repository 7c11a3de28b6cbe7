"""Slurm's accounts of a cell, told apart by their content."""

import re
from pathlib import Path

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.slurm import sinfo
from conflict_sched.workload.formats.slurm.conf import conf_machines, conf_site
from conflict_sched.workload.formats.slurm.conf_syntax import read_start
from conflict_sched.workload.formats.slurm.scontrol import scontrol_machines
from conflict_sched.workload.formats.slurm.site import Site
from conflict_sched.workload.parsing import sheets
from conflict_sched.workload.parsing.json_files import MAX_CHARACTERS
from conflict_sched.workload.parsing.tables import SourceTable, is_parquet

_OPENING = 1 << 18  # characters, enough to get past the comments that a slurm.conf starts with
_SCONTROL = re.compile(r"^[^#\n]*\bCPUTot=", re.I | re.M)
_CONF = re.compile(
    r"^[ \t]*(?:(?:NodeName|PartitionName|ClusterName|SlurmctldHost|ControlMachine"
    r"|SchedulerType|SelectType)[ \t]*=|Include[ \t]+[^\s,;./]*[./][^\s,;]+[ \t]*(?:#|$))",
    re.I | re.M,
)


def slurm_machines(path: Path) -> SourceTable | None:
    """None if the file is none of Slurm's."""
    opening = _opening(path)
    if _SCONTROL.search(opening):
        return scontrol_machines(_text(path), path)
    if _CONF.search(opening):
        return conf_machines(path)
    if header := sinfo.find_header(opening, path):
        return sinfo.sinfo_machines(sinfo.text_rows(_text(path), header, path), path)
    return None


def slurm_site(path: Path) -> Site:
    opening = _opening(path)
    if _SCONTROL.search(opening):
        return Site()
    if _CONF.search(opening):
        return conf_site(path)
    if header := sinfo.find_header(opening, path):
        return sinfo.sinfo_site(sinfo.text_rows(_text(path), header, path))
    return Site()


def _opening(path: Path) -> str:
    is_text = path.is_file() and not is_parquet(path) and not sheets.is_workbook(path)
    return read_start(path, _OPENING) if is_text else ""


def _text(path: Path) -> str:
    text = read_start(path, MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return text

"""Slurm's nodes as a table of machines, whichever file they come from."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.slurm.entries import Entry, Value
from conflict_sched.workload.limits import MAX_MACHINES, MAX_NODE_MENTIONS, MAX_PARTITIONS
from conflict_sched.workload.parsing.tables import SourceTable

#: GiB of a node on which Slurm does not count memory. It is far more than real jobs ask for.
UNCOUNTED_MEMORY = 2.0**20


class Size(NamedTuple):
    cpu: int
    memory: float
    gpu: int
    gpu_model: str


def node_size(node: Entry, cpus: int, cores: int, mib: int) -> Size:
    """What jobs may use of a node, once the system has its share."""
    kept, reason = 0, node.get("cpuspeclist") or node.get("corespeccount")
    if "cpuspeclist" in node:
        kept = _count_ids(node["cpuspeclist"])
    elif "corespeccount" in node:
        kept = node.whole("corespeccount") * max(cpus // cores, 1)
    if reason and kept >= cpus:
        reason.refuse(f"That leaves none of the node's {cpus} CPUs for jobs.")
    if mib <= 1:  # the default, which says that nobody gave the size
        return Size(cpus - kept, UNCOUNTED_MEMORY, *_gpus(node))
    if node.whole("memspeclimit") >= mib:
        node["memspeclimit"].refuse(f"That leaves none of the node's {mib} MiB for jobs.")
    return Size(cpus - kept, (mib - node.whole("memspeclimit")) / 1024, *_gpus(node))


def _count_ids(ids: Value) -> int:
    spans = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", span) for span in ids.text.split(",")]
    counts = [int(span[2] or span[1]) - int(span[1]) + 1 if span else 0 for span in spans]
    if min(counts) < 1:
        ids.refuse("It must be a list of CPUs such as 0-1,8.")
    return sum(counts)


def _gpus(node: Entry) -> tuple[int, str]:
    """Their number and model. A machine has one model, so of several it gets the commonest."""
    if "gres" not in node:
        return 0, ""
    gres = node["gres"]
    models: Counter[str] = Counter()
    for resource in re.sub(r"\([^()]*\)", "", gres.text).split(","):
        name, *parts = resource.strip().split(":")
        if name.lower() != "gpu":
            continue
        parts = [part for part in parts if part.lower() != "no_consume"]
        count = parts.pop() if parts and re.fullmatch(r"[0-9]{1,9}", parts[-1]) else "1"
        if len(parts) > 1 or not all(re.fullmatch(r"\w[\w.+-]*", part) for part in parts):
            gres.refuse("Write GPUs as gpu:4 or gpu:a100:4.")
        models["".join(parts)] += int(count)
    return models.total(), models.most_common(1)[0][0] if models.total() else ""


class Nodes:
    """The nodes that a file has named so far, and their partitions."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sizes: dict[str, Size] = {}
        self._partitions: dict[str, str] = {}
        self._partition_names: set[str] = set()
        self._mentions = 0

    def count(self, names: list[str], value: Value) -> list[str]:
        """Pass names through, within a limit: a short line can stand for millions of them."""
        self._mentions += len(names)
        if self._mentions > MAX_NODE_MENTIONS:
            value.refuse(f"The file's lists name nodes more than {MAX_NODE_MENTIONS:,} times.")
        return names

    def add(self, listed: Value, size: Size, repeats: bool = False) -> list[str]:
        """Add a list of nodes, and give their names. With `repeats`, some may be known already."""
        names = self.count(listed.hosts(), listed)
        if not names:
            listed.refuse("It must name a node.")
        for name in names:
            if name in self.sizes and not repeats:
                listed.refuse(f"The node {name!r} is named twice.")
            if self.sizes.setdefault(name, size) != size:
                listed.refuse(f"The node {name!r} has another size further up.")
        if len(self.sizes) > MAX_MACHINES:
            listed.refuse(f"The limit is {MAX_MACHINES:,} nodes.")
        return names

    def join(self, partition: Value, names: Iterable[str]) -> None:
        if not re.fullmatch(r"[^|,;* ]{1,100}", partition.text) or not partition.text.isprintable():
            partition.refuse("A partition's name is one word, without any of , ; | *.")
        self._partition_names.add(partition.text)
        if len(self._partition_names) > MAX_PARTITIONS:
            partition.refuse(f"The limit is {MAX_PARTITIONS:,} partitions.")
        # Nodes in the same partitions share one string.
        extended = {"": partition.text}
        for name in names:
            before = self._partitions.get(name, "")
            if before not in extended:
                is_member = f"|{partition.text}|" in f"|{before}|"
                extended[before] = before if is_member else f"{before}|{partition.text}"
            self._partitions[name] = extended[before]

    def table(self) -> SourceTable:
        """Where there are partitions, a node outside them all runs no job and is left out."""
        names = [name for name in self.sizes if name in self._partitions or not self._partitions]
        if not names:
            raise InputError(
                f"{self.path} has no node that can run jobs. Give what this prints instead: "
                "scontrol show nodes"
            )
        names.sort(key=_natural)
        frame = pd.DataFrame([self.sizes[name] for name in names], range(1, len(names) + 1))
        frame = frame.drop(columns=[name for name in ("gpu", "gpu_model") if not frame[name].any()])
        frame.insert(0, "machine", names)
        if self._partitions:
            lists = {one: "|".join(sorted(one.split("|"))) for one in {*self._partitions.values()}}
            frame["partitions"] = [lists[self._partitions[name]] for name in names]
        return SourceTable(frame, str(self.path))


def _natural(name: str) -> str:
    """Slurm keeps its nodes by name, with n2 before n10, whatever their order in slurm.conf."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)

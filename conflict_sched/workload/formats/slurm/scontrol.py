"""The nodes that `scontrol show nodes` prints, in paragraphs or with -o a line each."""

import re
from collections.abc import Iterator
from pathlib import Path

from conflict_sched.workload.formats.slurm.entries import Entry, Value
from conflict_sched.workload.formats.slurm.nodes import Nodes, Size, node_size
from conflict_sched.workload.parsing.tables import SourceTable

_PAIR = re.compile(r"(?<!\S)(\w+)=(\S*)")
# These come last in their line, and hold whatever an operator typed.
_FREE_TEXT = re.compile(r"(?<!\S)(?:Reason|Comment|Extra)=.*")


def scontrol_machines(text: str, path: Path) -> SourceTable:
    nodes = Nodes(path)
    for node in _entries(text, path):
        if "future" in node.word("state"):
            continue
        names = nodes.add(node["nodename"], _size(node))
        if listed := node.get("partitions"):
            for partition in filter(None, listed.text.split(",")):
                nodes.join(Value(listed.name, partition, listed.where), names)
    return nodes.table()


def _entries(text: str, path: Path) -> Iterator[Entry]:
    node = Entry()
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{path}, line {number}"
        for name, value in _PAIR.findall(_FREE_TEXT.sub("", line)):
            if name.lower() == "nodename":
                if "nodename" in node:
                    yield node
                node = Entry()
            if value:
                node.setdefault(name.lower(), Value(name, value, where))
    if "nodename" in node:
        yield node


def _size(node: Entry) -> Size:
    for name in ("CPUTot", "RealMemory", "State"):
        if name.lower() not in node:
            node["nodename"].refuse(f"The node has no {name}. Is the file cut off?")
    cpus = node.whole("cputot")
    cores = node.whole("sockets") * node.whole("corespersocket") or max(cpus, 1)
    size = node_size(node, cpus, cores, node.whole("realmemory"))
    # Since 22.05, Slurm itself says how many CPUs are left for jobs.
    return size._replace(cpu=node.whole("cpuefctv", size.cpu))

"""The nodes and partitions of a slurm.conf."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from conflict_sched.workload.formats.slurm import settings
from conflict_sched.workload.formats.slurm.conf_syntax import read_entries
from conflict_sched.workload.formats.slurm.entries import Entry
from conflict_sched.workload.formats.slurm.nodes import Nodes, Size, node_size
from conflict_sched.workload.formats.slurm.site import Partition, Site
from conflict_sched.workload.limits import MAX_DEFAULTS
from conflict_sched.workload.parsing.tables import SourceTable

# A name that is not known is passed over, since each release adds some. But without one of
# these a node would silently get the default size.
_SIZES = ("CPUs", "RealMemory", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
_SIZE_NAMES = {name.lower(): name for name in _SIZES}


@dataclass
class _Conf:
    options: Entry = field(default_factory=Entry)
    nodes: list[Entry] = field(default_factory=list)
    node_sets: list[Entry] = field(default_factory=list)
    partitions: dict[str, Entry] = field(default_factory=dict)


def conf_machines(path: Path) -> SourceTable:
    conf, nodes = _read(path), Nodes(path)
    counts_memory = settings.counts_memory(conf.options)
    featuring: dict[str, list[str]] = defaultdict(list)
    future: set[str] = set()
    for node in conf.nodes:
        names = nodes.add(node["nodename"], _size(node, counts_memory))
        if node.word("state") == "future":
            future.update(names)
        if conf.node_sets and "feature" in node:
            for feature in node["feature"].text.split(","):
                featuring[feature] += nodes.count(names, node["feature"])

    sets = {"ALL": list(nodes.sizes)}
    for node_set in conf.node_sets:
        members = _members(node_set, nodes, sets)
        if feature_of := node_set.get("feature"):
            members += nodes.count(featuring[feature_of.text], feature_of)
        sets[node_set["nodeset"].text] = members
    for partition in conf.partitions.values():
        nodes.join(partition["partitionname"], _members(partition, nodes, sets))
    for name in future:
        del nodes.sizes[name]
    return nodes.table()


def conf_site(path: Path) -> Site:
    conf = _read(path)
    whole_nodes = conf.options.word("selecttype") == "select/linear"
    return Site(
        {name: _partition(entry, whole_nodes) for name, entry in conf.partitions.items()},
        settings.scenario_keys(conf.options),
        settings.not_modelled(conf.options, conf.nodes, conf.partitions),
    )


def _read(path: Path) -> _Conf:
    conf = _Conf()
    defaults = {"nodename": Entry(), "partitionname": Entry()}
    for entry in read_entries(path):
        kind, name = next(iter(entry.items()))
        if kind == "nodename":
            _refuse_misspelt(entry)
        if kind in defaults and name.word == "default":
            defaults[kind].update(entry)
        elif kind == "nodename":
            conf.nodes.append(Entry(defaults[kind] | entry))
        elif kind == "partitionname":
            if name.text in conf.partitions:
                name.refuse("That partition is defined twice.")
            conf.partitions[name.text] = Entry(defaults[kind] | entry)
        elif kind == "nodeset":
            conf.node_sets.append(entry)
        elif kind not in ("downnodes", "frontendname"):
            conf.options.update(entry)
        if len(defaults.get(kind, ())) > MAX_DEFAULTS:
            name.refuse(f"The limit is {MAX_DEFAULTS} default values.")
    return conf


def _refuse_misspelt(node: Entry) -> None:
    for name, value in node.items():
        if meant := _size_meant(name):
            value.refuse(f"Nodes have no such setting. Did you mean {meant}?")


@lru_cache(maxsize=256)
def _size_meant(name: str) -> str | None:
    if name in _SIZE_NAMES:
        return None
    close = get_close_matches(name, _SIZE_NAMES, n=1, cutoff=0.75)
    return _SIZE_NAMES[close[0]] if close else None


def _size(node: Entry, counts_memory: bool) -> Size:
    def count(name: str) -> int:
        return max(node.whole(name), 1)  # Slurm takes 0 for 1

    cores, threads = count("corespersocket"), count("threadspercore")
    if "socketsperboard" in node:
        sockets = count("boards") * count("socketsperboard")
    elif "sockets" in node:
        sockets = count("sockets")
    elif "cpus" in node and count("cpus") % (cores * threads) == 0:
        sockets = count("cpus") // (cores * threads)
    else:
        sockets = count("boards")
    cpus = sockets * cores * threads
    # CPUs may count sockets, cores or threads. Slurm overrules any other number.
    if "cpus" in node and count("cpus") in (sockets, sockets * cores):
        cpus = count("cpus")
    mib = node.whole("realmemory")
    return node_size(node, cpus, sockets * cores, mib if counts_memory else 0)


def _members(entry: Entry, nodes: Nodes, sets: dict[str, list[str]]) -> list[str]:
    if "nodes" not in entry:
        return []
    listed = entry["nodes"]
    members = []
    for name in ["ALL"] if listed.word == "all" else listed.hosts():
        if name not in sets and name not in nodes.sizes:
            listed.refuse(f"No NodeName or NodeSet line defines {name!r}.")
        members += nodes.count(sets.get(name, [name]), listed)
    return members


def _partition(entry: Entry, whole_nodes: bool) -> Partition:
    exclusive = entry.word("oversubscribe") == "exclusive" or entry.word("exclusive") == "node"
    return Partition(
        max_time=entry["maxtime"].seconds() if "maxtime" in entry else math.inf,
        max_nodes=entry["maxnodes"].limit() if "maxnodes" in entry else math.inf,
        tier=entry.whole("prioritytier", entry.whole("priority", 1)),
        exclusive=whole_nodes or exclusive,
    )

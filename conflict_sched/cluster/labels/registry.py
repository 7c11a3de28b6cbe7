"""Nodes indexed by their labels, and the tiers in which a job's labels put them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from conflict_sched.cluster.labels.places import LEVELS, continents_of, countries_of
from conflict_sched.cluster.labels.wishes import (
    NODE,
    NODE_KEYS,
    Wish,
    job_wish,
    node_places,
    warn_of_stray_keys,
)
from conflict_sched.errors import InputError, RunError, suggestion
from conflict_sched.seeds import generator

_ALGORITHMS = ("location", "naive-location", "random")


@dataclass(frozen=True)
class Node:
    """A machine with the CPU and memory that it has available."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    cpu: float = 0
    memory: float = 0


class NodeRegistry:
    """The nodes that carry a `node.geolocate.io` label, or a city, country or continent under it.

    With `require_node_label`, only the bare label admits a node. Choosing a node deducts nothing
    from it: that is for the caller to `update`.
    """

    def __init__(self, *, require_node_label: bool = False, seed: int = 0) -> None:
        self._admitting = (NODE,) if require_node_label else NODE_KEYS
        self._random = generator(seed, "registry")
        self._nodes: dict[str, Node] = {}
        self._entries: dict[str, list[tuple[str, str]]] = {}
        self._index: dict[tuple[str, str], set[str]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def add(self, node: Node) -> None:
        """Admit a node if its labels allow. It replaces one of the same name."""
        warn_of_stray_keys(node.labels)
        self.delete(node.name)
        if not any(key in node.labels for key in self._admitting):
            return
        located = zip(LEVELS, node_places(node.labels), strict=True)
        self._nodes[node.name] = replace(node, labels=dict(node.labels))
        self._entries[node.name] = [(level, code) for level, codes in located for code in codes]
        for entry in self._entries[node.name]:
            self._index[entry].add(node.name)

    def update(self, name: str, node: Node) -> None:
        """Put `node` in the place of the one that was called `name`, if there was one."""
        self.delete(name)
        self.add(node)

    def delete(self, name: str) -> None:
        """Forget a node. An unknown name does nothing."""
        self._nodes.pop(name, None)
        for entry in self._entries.pop(name, ()):
            self._index[entry].discard(name)

    def choose(
        self,
        labels: Mapping[str, str],
        cpu: float = 0,
        memory: float = 0,
        algorithm: str = "location",
    ) -> Node:
        """A node for a job with these labels and needs. Raises RunError if none will do."""
        if algorithm not in _ALGORITHMS:
            hint = suggestion(algorithm, _ALGORITHMS)
            raise InputError(f"{algorithm!r} is not an algorithm. {hint}")
        if not self._nodes:
            raise RunError(f"The registry is empty. Add a node that has the label {NODE}.")
        wish = job_wish({} if algorithm == "random" else labels)
        for tier in self._tiers(wish):
            nodes = [self._nodes[name] for name in sorted(tier)]
            nodes = [node for node in nodes if node.labels.items() >= wish.labels]
            if algorithm == "location":
                nodes = [node for node in nodes if node.cpu >= cpu and node.memory >= memory]
            if nodes:
                return nodes[self._random.integers(len(nodes))]
        raise RunError(f"No node suits the labels {dict(labels)}, {cpu} CPU and {memory} memory.")

    def _tiers(self, wish: Wish) -> list[set[str]]:
        """Names of nodes, from the best place to the last that is allowed. Tiers overlap."""
        cities, countries, continents = wish.places
        steps = [("city", cities), ("country", countries), ("continent", continents)]
        if not wish.required:
            around = countries_of(cities)
            steps += [("country", around), ("continent", continents_of(around | countries))]
        tiers = [
            {name for code in codes for name in self._index.get((level, code), ())}
            for level, codes in steps
        ]
        return tiers if wish.required else [*tiers, set(self._nodes)]

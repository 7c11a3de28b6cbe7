"""How a site has set up Slurm, as far as that bears on scheduling."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Partition:
    max_time: float = math.inf  # seconds
    max_nodes: float = math.inf  # of one job
    tier: int = 1  # PriorityTier: jobs of a higher one are all tried first
    exclusive: bool = False  # each job has its nodes to itself


@dataclass(frozen=True)
class Site:
    partitions: dict[str, Partition] = field(default_factory=dict)
    #: The scenario's keys that the file gives values for, such as "slurm.bf_interval".
    keys: dict[str, Any] = field(default_factory=dict)
    #: Settings that change scheduling and are not modelled, as the file has them.
    not_modelled: tuple[str, ...] = ()

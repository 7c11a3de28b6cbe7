"""An entry of the catalogue of built-in policies."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    letter: str
    rule: str
    valid: Callable[[float], bool]


class Part:
    """A built-in policy that a user's own holds. See `schedulers.users.builtin`."""

    name: str


@dataclass(frozen=True)
class Policy:
    name: str
    #: "module:function" in the folder of its kind under `schedulers`. It takes a `Context`, and
    #: any parameter, and returns the policy's hook. Queues have none: the cell keeps them.
    builder: str
    description: str
    source: str = "classic"
    parameter: Parameter | None = None
    plays_game: bool = False
    #: A placement's builder for the placement game, if its own does not go by scores.
    as_scores: str = ""
    #: For that game: the range of its scores, or 0 for that of the machines at hand; and whether
    #: it comes to its machines by chance.
    span: float = 0.0
    draws: bool = False
    #: Whether it rules out machines that have room, or changes the shape, for reasons of its own.
    selective: bool = False
    #: Whether it fills machines in an order that rivals share, so that they meet on the same ones.
    packs: bool = False
    #: Whether it always claims in the parts of its view that were refreshed last.
    fresh_first: bool = False
    #: Whether it reads how many containers each machine has.
    counts: bool = False
    #: Whether it reads `Decision.running`, to see where its job's containers are.
    reads_running: bool = False
    #: Whether it reads what is free on each GPU, even if no job asks for a share of one.
    reads_devices: bool = False
    #: Whether it reads what kube-scheduler assumes of containers that request nothing.
    reads_stand_ins: bool = False
    #: The scenario's keys, or whole tables, that only some policies read.
    reads: tuple[str, ...] = ()
    #: Whether it reads `Decision.waiting`, the next jobs of its queue.
    takes_batch: bool = False
    #: Whether it books whole jobs of pods for a span of time.
    books: bool = False

    @property
    def can_weigh(self) -> bool:
        """Whether it scores or draws machines, and so can play the placement game."""
        return self.builder.startswith("scoring.") or self.span > 0

    @property
    def is_part(self) -> bool:
        """Whether a user's policy may call it. The others change what a job asks of the cell."""
        return not (self.selective or self.books)

    def spelt(self, arguments: tuple[float, ...]) -> str:
        return ":".join([self.name, *(f"{argument:.15g}" for argument in arguments)])

    @property
    def usage(self) -> str:
        return f"{self.name}:{self.parameter.letter}" if self.parameter else self.name

"""An entry of the catalogue of built-in policies."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    letter: str
    rule: str
    valid: Callable[[float], bool]


@dataclass(frozen=True)
class Policy:
    name: str
    #: "module:function" under `conflict_sched.schedulers`. It takes a `Site`, and the parameter if
    #: there is one, and returns the policy's hook.
    builder: str
    description: str
    source: str = "classic"
    parameter: Parameter | None = None
    plays_game: bool = False
    #: The architectures that it works under. Empty: all of them.
    architectures: tuple[str, ...] = ()
    #: Whether it reads `Decision.waiting`, the next jobs of its queue.
    takes_batch: bool = False

    @property
    def usage(self) -> str:
        return f"{self.name}:{self.parameter.letter}" if self.parameter else self.name

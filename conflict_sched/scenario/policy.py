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
    #: "module:function" in the folder of its kind under `schedulers`. It takes a `Context`, and
    #: any parameter, and returns the policy's hook.
    builder: str
    description: str
    source: str = "classic"
    parameter: Parameter | None = None
    plays_game: bool = False
    #: The architectures that it works under. Empty: all of them.
    architectures: tuple[str, ...] = ()
    #: Whether it reads `Decision.waiting`, the next jobs of its queue.
    takes_batch: bool = False
    #: Whether it books whole jobs of pods for a span of time.
    books: bool = False

    @property
    def usage(self) -> str:
        return f"{self.name}:{self.parameter.letter}" if self.parameter else self.name

"""Named values in Slurm's notation, with their place in a file for messages."""

import math
import re
from dataclasses import dataclass
from typing import NoReturn

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.slurm.hosts import expand_hosts

_ENDLESS = ("infinite", "unlimited", "-1")
_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})")
_WHOLE = re.compile(r"(\d{1,15})(?:\.0)?(k?)")


@dataclass(frozen=True)
class Value:
    name: str
    text: str
    where: str

    def __str__(self) -> str:
        return f"{self.name}={self.text}"

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.where}: {self.name[:60]} is {self.text[:60]!r}. {problem}")

    @property
    def word(self) -> str:
        return self.text.lower()

    def whole(self) -> int:
        if not (match := _WHOLE.fullmatch(self.word)):
            self.refuse("It must be a whole number, and not negative.")
        return int(match[1]) * (1024 if match[2] else 1)

    def limit(self) -> float:
        return math.inf if self.word in _ENDLESS else self.whole()

    def seconds(self) -> float:
        """A length of time, which Slurm rounds up to whole minutes."""
        if self.word in _ENDLESS:
            return math.inf
        if not (match := _TIME.fullmatch(self.text)):
            self.refuse("Write minutes, [days-]hours:minutes:seconds or UNLIMITED.")
        parts = [int(part) for part in match[2].split(":")]
        starts_with_hours = match[1] is not None or len(parts) == 3
        units = (3600, 60, 1) if starts_with_hours else (60, 1)
        seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
        return 86400.0 * int(match[1] or 0) + 60 * math.ceil(seconds / 60)

    def hosts(self) -> list[str]:
        try:
            return expand_hosts(",".join(re.findall(r"[^\s,]+", self.text)))
        except ValueError as error:
            self.refuse(str(error))


class Entry(dict[str, Value]):
    """The values of one node, partition or row, by their names in lower case."""

    def word(self, name: str, default: str = "") -> str:
        return self[name].word if name in self else default

    def whole(self, name: str, default: int = 0) -> int:
        return self[name].whole() if name in self else default

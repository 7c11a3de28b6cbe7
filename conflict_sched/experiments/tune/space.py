"""The values that a search may give each key: ranges of numbers, and lists of choices."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.grid import ARM, Grid
from conflict_sched.scenario.loading import Scenario, load_scenario

MAX_KEYS, MAX_CHOICES = 100, 1000
PARAMETER = "schedulers.parameters."
_LARGEST = 1e15
#: A range whose ends differ by this factor is searched by ratios, and not by differences.
_WIDE = 10
#: A value within this share of its range from an end may have been held back by that end.
_EDGE = 0.03
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"(.*:)?{_NUMBER}\.\.{_NUMBER}")
_USAGE = 'Give a range such as "0.1..10" or "cap:1..512", or a list of values.'

#: A number for each name in `Space.distributions` in use: a choice's place, or a range's value.
Point = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """Whole numbers if both ends are. With a `prefix`, each is the number in a policy's name."""

    low: float
    high: float
    prefix: str = ""

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)

    @property
    def is_wide(self) -> bool:
        return self.low > 0 and self.high >= _WIDE * self.low

    def distribution(self) -> BaseDistribution:
        if self.is_whole:
            return IntDistribution(int(self.low), int(self.high), log=self.is_wide)
        return FloatDistribution(self.low, self.high, log=self.is_wide)

    def along(self, share: float) -> float:
        """The number that lies this share of the way along the range."""
        low, high = self._span()
        return low * (high / low) ** share if self.is_wide else low + (high - low) * share

    def share_of(self, number: float) -> float:
        low, high = self._span()
        if self.is_wide:
            return math.log(number / low) / math.log(high / low)
        return (number - low) / (high - low)

    def _span(self) -> tuple[float, float]:
        """Each whole number gets as much of the way as rounds to it, the ends too."""
        return self.low - self.is_whole / 2, self.high + self.is_whole / 2

    def is_near_an_end(self, number: float) -> bool:
        return number in (self.low, self.high) or not _EDGE < self.share_of(number) < 1 - _EDGE

    def rounded(self, number: float) -> float:
        """To three digits, so that what is printed is what ran."""
        scale = number if self.is_wide else self.high - self.low
        digits = None if self.is_whole else 2 - math.floor(math.log10(scale))
        within = min(max(round(number, digits), self.low), self.high)
        return int(within) if self.is_whole else float(within)

    def number_in(self, value: Any) -> float | None:
        """The number for which `value` would give this, if the range holds one."""
        if self.prefix:
            found = re.fullmatch(re.escape(self.prefix) + _NUMBER, str(value))
            value = found and float(found[1])
        if not (_is_number(value) and self.low <= value <= self.high):
            return None
        if not self.is_whole:
            return float(value)
        return int(value) if value == int(value) else None

    def value(self, number: float) -> Any:
        return f"{self.prefix}{number:.15g}" if self.prefix else number


@dataclass(frozen=True)
class Space:
    #: For each key, its choices under their labels. A choice may be a `Range`.
    choices: dict[str, dict[Any, Any]]
    #: The values that the scenario has untuned, if they are all among the choices.
    start: Point | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], scenario: Scenario) -> "Space":
        space = cls({key: _choices(key, values) for key, values in full_keys(given).items()})
        variants = []
        for key, choices in space.choices.items():
            for value in (end for choice in choices.values() for end in _ends(choice)):
                variants.append(load_scenario(scenario, _overrides({key: value})))
        parameters = [k.removeprefix(PARAMETER) for k in space.choices if k.startswith(PARAMETER)]
        if parameters and not any(one.own_policies() for one in variants):
            raise InputError(
                f"{parameters[0]} is no key, and the scenario has no policy of your own that it "
                "could be a parameter of. Write a key in full, as in schedulers.count."
            )
        return cls(space.choices, _start(space.choices, scenario))

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """By their names in a `Point`."""
        return {
            _name(key, place): choice
            for key, choices in self.choices.items()
            for place, choice in enumerate(choices.values())
            if isinstance(choice, Range)
        }

    @cached_property
    def distributions(self) -> dict[str, BaseDistribution]:
        lists = {key: range(len(own)) for key, own in self.choices.items() if len(own) > 1}
        ranges = {name: own.distribution() for name, own in self.ranges.items()}
        return ranges | {key: CategoricalDistribution(places) for key, places in lists.items()}

    def point(
        self, choose: Callable[[str, int], int], draw: Callable[[str, Range], float]
    ) -> Point:
        """`choose` picks one of so many choices for a name, and `draw` a number from a range."""
        point: Point = {}
        for key, choices in self.choices.items():
            if len(choices) > 1:
                point[key] = choose(key, len(choices))
            place = point.get(key, 0)
            if isinstance(choice := list(choices.values())[place], Range):
                point[_name(key, place)] = choice.rounded(draw(_name(key, place), choice))
        return point

    def overrides(self, point: Point) -> dict[str, Any]:
        return _overrides({key: value for key, _, value in self._picks(point)})

    def labels(self, point: Point) -> dict[str, Any]:
        """For each key, a number or text that stands for its value."""
        return {key: label for key, label, _ in self._picks(point)}

    def numbers(self, point: Point) -> Iterator[tuple[str, Range, float]]:
        """Each key that has its value from a range, with that range and the number."""
        for key, choices in self.choices.items():
            place = point.get(key, 0)
            if isinstance(choice := list(choices.values())[place], Range):
                yield key, choice, point[_name(key, place)]

    def _picks(self, point: Point) -> Iterator[tuple[str, Any, Any]]:
        drawn = {key: own.value(number) for key, own, number in self.numbers(point)}
        for key, choices in self.choices.items():
            label, value = list(choices.items())[point.get(key, 0)]
            yield key, drawn.get(key, label), drawn.get(key, value)


def full_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """The same values by dotted key. A name without a dot is a parameter of the user's policy."""
    if not isinstance(given, Mapping) or not 1 <= len(given) <= MAX_KEYS:
        raise InputError(
            f"Name 1 to {MAX_KEYS} keys to tune, each with its values, as in "
            '{"schedulers.sizing": "cap:1..512"}, or --vary schedulers.sizing=cap:1..512.'
        )
    keys = [_key(str(name)) for name in given]
    if len(set(keys)) < len(keys):
        raise InputError(f"{max(keys, key=keys.count)} is given twice.")
    return dict(zip(keys, given.values(), strict=True))


def _key(name: str) -> str:
    if name == "seed":
        raise InputError("seed cannot be tuned: its best value would be mere luck.")
    return name if "." in name or name == ARM else PARAMETER + name


def _name(key: str, place: int) -> str:
    return f"{key} {place}"


def _choices(key: str, given: Any) -> dict[Any, Any]:
    if isinstance(given, tuple) and len(given) == 2 and all(map(_is_number, given)):
        return {given: _checked(key, Range(*given))}
    listed = Grid.of({key: given}, 1, 0).axes[key]
    if len(listed) > MAX_CHOICES:
        raise InputError(f"{key} has over {MAX_CHOICES:,} values. {_USAGE}")
    choices = {label: _as_range(key, value) or value for label, value in listed.items()}
    first, *others = choices.values()
    if not (others or isinstance(first, Range)):
        raise InputError(f"{key} has only the value {next(iter(listed))!r}. {_USAGE}")
    return choices


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _as_range(key: str, value: Any) -> Range | None:
    if not (isinstance(value, str) and (found := _RANGE.fullmatch(value))):
        return None
    prefix, *ends = found.groups()
    low, high = (int(end) if re.fullmatch(r"[-+]?\d{1,99}", end) else float(end) for end in ends)
    return _checked(key, Range(low, high, (prefix or "").strip()))


def _checked(key: str, own: Range) -> Range:
    if not -_LARGEST <= own.low < own.high <= _LARGEST:
        raise InputError(
            f"{key}: a range should rise, and stay within ±{_LARGEST:g}. "
            f"This one is from {own.low} to {own.high}."
        )
    if own.is_whole and own.high - own.low == 1:
        raise InputError(
            f"{key}: {own.low}..{own.high} holds two whole numbers and nothing between. "
            f"Write {own.low}.0..{own.high}.0 for fractions, or list the two."
        )
    return own


def _start(choices: dict[str, dict[Any, Any]], scenario: Scenario) -> Point | None:
    point: Point = {}
    for key, listed in choices.items():
        untuned = _untuned(key, scenario)
        for place, choice in enumerate(listed.values()):
            if isinstance(choice, Range):
                if (number := choice.number_in(untuned)) is None:
                    continue
                point[_name(key, place)] = number
            elif not _is_untuned(key, choice, untuned, scenario):
                continue
            if len(listed) > 1:
                point[key] = place
            break
        else:
            return None
    return point


def _is_untuned(key: str, choice: Any, untuned: Any, scenario: Scenario) -> bool:
    if key == ARM:
        return all(
            _is_untuned(k, one, _untuned(k, scenario), scenario) for k, one in choice.items()
        )
    return isinstance(choice, str | Real) and isinstance(untuned, str | Real) and choice == untuned


def _untuned(key: str, scenario: Scenario) -> Any:
    """A key's value in the scenario, or else a parameter's default. None if there is neither."""
    name = key.removeprefix(PARAMETER)
    if name != key and name not in scenario.schedulers.parameters:
        takers = (one for one in scenario.own_policies() if one.accepts(name))
        return next((one.default(name) for one in takers), None)
    value: Any = scenario.resolved()
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _ends(choice: Any) -> list[Any]:
    if not isinstance(choice, Range):
        return [choice]
    return [choice.value(choice.rounded(end)) for end in (choice.low, choice.high)]


def _overrides(values: dict[str, Any]) -> dict[str, Any]:
    return {**values.pop(ARM, {}), **values}

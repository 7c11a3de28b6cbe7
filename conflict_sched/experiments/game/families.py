"""The families of rules in which `search` looks for a scheduler's best switch."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.loading import Scenario, load_scenario

_SCALE = "estimate_scale"
_RANGES = {
    "root": (0.06, 256),
    "free": (0.01, 1),
    "patient": (0.01, 1),
    "fraction": (0.02, 1),
    _SCALE: (1 / 16, 16),
}
_ALL = ("cap", "root", "free", "patient", "fraction", f"nash@{_SCALE}")
_FORM = re.compile(r"([^@=]+)(?:@(\w+))?(?:=(.+?)\.\.(.+))?")
_USAGE = f"Write all, one of {', '.join(_ALL)}, or RULE@PARAMETER=LOW..HIGH."


@dataclass(frozen=True)
class RuleFamily:
    label: str
    rule: Any
    parameter: str | None  # None for the number in a built-in rule's name
    low: float
    high: float

    def at(self, value: float) -> tuple[str, dict[str, Any]]:
        """A label, and the keys of the scheduler that plays it."""
        value = max(round(value), 1) if self.label == "cap" else float(f"{value:.3g}")
        if self.parameter is None:
            return f"{self.label}:{value:.15g}", {"sizing": f"{self.label}:{value:.15g}"}
        keys = (
            {_SCALE: value} if self.parameter == _SCALE else {"parameters": {self.parameter: value}}
        )
        return f"{self.label}@{self.parameter}={value:g}", {"sizing": self.rule, **keys}


def read_families(
    search: Iterable[str] | str, rules: Mapping[str, Any], scenario: Scenario, most_tasks: int
) -> list[RuleFamily]:
    texts = [search] if isinstance(search, str) else list(map(str, search))
    texts = [one for text in texts for one in (_ALL if text == "all" else [text.replace(" ", "")])]
    ranges = _RANGES | {"cap": (1, max(most_tasks, 2))}
    return [_family(text, rules, scenario, ranges) for text in dict.fromkeys(texts)]


def _family(text: str, rules: Mapping[str, Any], scenario: Scenario, ranges: Any) -> RuleFamily:
    def checked(rule: Any) -> Any:
        return load_scenario(scenario, {"schedulers.sizing": rule}).schedulers.sizing

    try:
        label, parameter, *ends = _FORM.fullmatch(text).groups()  # type: ignore[union-attr]
        low, high = map(float, ends) if ends[0] else ranges[parameter or label]
    except (AttributeError, KeyError, ValueError):
        raise InputError(f"search: {text!r} is not a family of rules. {_USAGE}") from None
    if not 0 < low < high < math.inf:
        raise InputError(f"search: in {text!r}, LOW must be above 0 and below HIGH.")
    rule = checked(rules.get(label, label)) if parameter else None
    if parameter not in (None, _SCALE) and not (
        isinstance(rule, Custom) and rule.accepts(parameter)
    ):
        raise InputError(f"search: {parameter} is no parameter of {label}.")
    family = RuleFamily(label, rule, parameter, low, high)
    for end in (low, high):
        checked(family.at(end)[1]["sizing"])
    return family

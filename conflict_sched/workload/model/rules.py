"""The columns that say where a container may run, in Kubernetes' terms, and how they are written.

Each parser takes one cell, and raises ValueError with advice if it is faulty.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from conflict_sched.workload.model.selectors import Requirement, Selector, requirement, selector
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable

#: The effects of a taint that keep containers off a machine, and the one that only discourages.
BARRING, DISCOURAGING = ("NoSchedule", "NoExecute"), "PreferNoSchedule"
CORDON = "node.kubernetes.io/unschedulable"
_EFFECTS = {effect.lower(): effect for effect in (*BARRING, DISCOURAGING)}
_PER = re.compile(r"(?<=\s)per(?=\s)")
_remembered = lru_cache(1 << 16)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    #: None for any key and value.
    of: Requirement | None
    #: Blank for any.
    effect: str


class AntiAffinity(NamedTuple):
    pods: Selector
    topology_key: str
    #: Empty for the job's own. "*" stands for all.
    namespaces: frozenset[str]


class Spread(NamedTuple):
    pods: Selector
    topology_key: str
    max_skew: int
    min_domains: int
    #: Whether only the machines that the job selects, or whose taints it tolerates, are counted.
    honours_affinity: bool
    honours_taints: bool


def tolerates(given: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        effect in ("", taint.effect)
        and (of is None or (of.key == taint.key and of.allows(taint.value)))
        for of, effect in given
    )


@_remembered
def taints(text: str) -> tuple[Taint, ...]:
    """As `gpu=present:NoSchedule;spot:PreferNoSchedule`."""
    found = []
    for of, effect in tolerations(text):
        if of is None or of.operator not in ("In", "Exists") or not effect:
            raise ValueError("Write taints as key=value:Effect;key:Effect.")
        found.append(Taint(of.key, "".join(of.values), effect))
    return tuple(found)


@_remembered
def tolerations(text: str) -> tuple[Toleration, ...]:
    """As taints. One without a value or an effect tolerates any, and the key `*` is any key."""
    found = []
    for item in _items(text.replace(",", ";")):
        of, _, effect = (part.strip() for part in item.partition(":"))
        if effect and effect.lower() not in _EFFECTS:
            raise ValueError(f"An effect is one of: {', '.join(_EFFECTS.values())}.")
        wanted = None if of == "*" else requirement(of)
        if wanted and wanted.operator in ("NotIn", "DoesNotExist"):
            raise ValueError("Write key=value:Effect or key:Effect.")
        found.append(Toleration(wanted, _EFFECTS.get(effect.lower(), "")))
    return tuple(found)


@_remembered
def node_affinity(text: str) -> tuple[Selector, ...]:
    """Terms with `|` between them, of which one must hold. A blank allows every machine."""
    return tuple(map(selector, text.split("|"))) if text else ((),)


@_remembered
def preferred_nodes(text: str) -> tuple[tuple[int, Selector], ...]:
    """As `80: zone=east; 20: disk in (ssd,nvme)`."""
    found = []
    for item in _items(text):
        weight, _, term = (part.strip() for part in item.partition(":"))
        if not (re.fullmatch(r"[0-9]{1,3}", weight) and 1 <= int(weight) <= 100 and term):
            raise ValueError("Write a weight from 1 to 100 and a selector, as 80: zone=east.")
        found.append((int(weight), selector(term)))
    return tuple(found)


@_remembered
def anti_affinity(text: str) -> tuple[AntiAffinity, ...]:
    """As `app=web per kubernetes.io/hostname namespaces=shop|lab`."""
    found = []
    for item in _items(text):
        pods, key, options = _per(item, {"namespaces": ""})
        found.append(AntiAffinity(pods, key, frozenset(options["namespaces"].split("|")) - {""}))
    return tuple(found)


@_remembered
def spread(text: str) -> tuple[Spread, ...]:
    """As `app=web per zone maxSkew=2`."""
    numbers = {"maxSkew": "1", "minDomains": "1"}
    policies = {"nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Ignore"}
    found = []
    for item in _items(text):
        pods, key, options = _per(item, numbers | policies)
        if not all(re.fullmatch(r"[1-9][0-9]{0,9}", options[name]) for name in numbers):
            raise ValueError("maxSkew and minDomains are whole numbers, and at least 1.")
        if not all(options[name] in ("Honor", "Ignore") for name in policies):
            raise ValueError("A policy is Honor or Ignore.")
        skew, domains = (int(options[name]) for name in numbers)
        found.append(Spread(pods, key, skew, domains, *(options[n] == "Honor" for n in policies)))
    return tuple(found)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(";") if item.strip()]


def _per(item: str, defaults: dict[str, str]) -> tuple[Selector, str, dict[str, str]]:
    *pods, rest = _PER.split(item)
    key, *words = rest.split()
    options = dict(word.partition("=")[::2] for word in words)
    if not pods or "=" in key or options.keys() - defaults.keys():
        raise ValueError(
            "Write a selector of pods, per, and a label of machines, as in app=web per zone. "
            f"These may follow, as name=value: {', '.join(defaults)}."
        )
    return selector("per".join(pods)), key, defaults | options


#: The jobs' columns, with their parsers.
OF_JOBS: dict[str, Callable[[str], Any]] = {
    parse.__name__: parse
    for parse in (tolerations, node_affinity, preferred_nodes, anti_affinity, spread)
}


def checked_rules(table: SourceTable, name: str, parse: Callable[[str], Any]) -> pd.Series:
    """A column as text, or a message on its first faulty row."""
    cells = values.text(table.frame[name])
    # kubectl prints <none>.
    cells = cells.mask(cells.str.lower().isin([*values.NOTHING, "<none>"]), "")
    for cell in cells.unique():
        try:
            parse(cell)
        except ValueError as error:
            table.refuse(cells == cell, name, str(error))
    return cells

"""Kubernetes' selectors of labels, as kubectl's -l takes them: `app=web,tier in (a,b),!spot`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

#: In a selector of machines, this key stands for the machine's name.
NAME = "metadata.name"
#: Every machine has this label. Unless its table says otherwise, the value is its name.
HOSTNAME = "kubernetes.io/hostname"
EVERYTHING, NOTHING = "*", "!*"

LETTER = r"[^\s,;|=!()<>*]"
_REQUIREMENT = re.compile(
    rf"!\s*(?P<absent>{LETTER}+)|(?P<key>{LETTER}+)(?:"
    rf"\s*(?P<sign>==?|!=)\s*(?P<value>{LETTER}*)|\s*(?P<side>[<>])\s*(?P<bound>[+-]?\d{{1,19}})|"
    r"\s+(?P<among>in|notin)\s*\((?P<values>[^;|=!()<>*]*)\))?"
)
_PART = re.compile(r"(?:[^,(]|\([^()]*\)?)+")
_INTEGER = re.compile(r"[+-]?\d{1,19}")


class Requirement(NamedTuple):
    key: str
    #: In, NotIn, Exists, DoesNotExist, Gt or Lt.
    operator: str
    values: frozenset[str] = frozenset()

    def allows(self, value: str | None) -> bool:
        """`value` is None where the label is absent."""
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if value is None or not _INTEGER.fullmatch(value):
            return False
        (bound,) = map(int, self.values)
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def __str__(self) -> str:
        key, operator, values = self.key, self.operator, ",".join(sorted(self.values))
        if operator in ("In", "NotIn") and len(self.values) > 1:
            return f"{key} {operator.lower()} ({values})"
        signs = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}
        return (
            key + signs[operator] + values
            if operator in signs
            else "!" * (operator != "Exists") + key
        )


#: All of its requirements must hold.
Selector = tuple[Requirement, ...]


def selector(text: str) -> Selector:
    """Raises ValueError, with advice, for text that is no selector."""
    if (text := text.strip()) == EVERYTHING:
        return ()
    if text == NOTHING:
        return (Requirement(NAME, "In"),)
    return tuple(map(requirement, _PART.findall(text) or [text]))


def requirement(text: str) -> Requirement:
    found = _REQUIREMENT.fullmatch(text.strip())
    if found is None:
        raise ValueError(
            f"{text.strip()[:60]!r} is not one of: key=value, key!=value, key in (a,b), "
            "key notin (a,b), key, !key, key>1, key<1."
        )
    if found["absent"]:
        return Requirement(found["absent"], "DoesNotExist")
    if found["sign"]:
        operator, values = "NotIn" if found["sign"] == "!=" else "In", [found["value"]]
    elif found["side"]:
        operator, values = "Gt" if found["side"] == ">" else "Lt", [found["bound"]]
    elif found["among"]:
        operator, values = "In" if found["among"] == "in" else "NotIn", found["values"].split(",")
    else:
        operator, values = "Exists", []
    return Requirement(found["key"], operator, frozenset(value.strip() for value in values))


def matches(wanted: Selector, labels: Mapping[str, str]) -> bool:
    return all(one.allows(labels.get(one.key)) for one in wanted)


def node_labels(name: object, labels: Mapping[str, str]) -> dict[str, str]:
    """All that a selector can ask of a machine."""
    return {HOSTNAME: str(name), **labels, NAME: str(name)}

"""What labels say: where a node is, and where a job must or would like to run."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from conflict_sched.cluster.labels import places
from conflict_sched.cluster.labels.places import LEVELS, Codes
from conflict_sched.errors import InputError
from conflict_sched.workload.model.labels import LOCATION

NODE = "node.geolocate.io"
NODE_KEYS = (NODE, *(f"{NODE}/{level}" for level in LEVELS))
REQUIRED, PREFERRED = f"{LOCATION}/requiredLocation", f"{LOCATION}/preferredLocation"

#: Codes of cities, of countries and of continents.
Places = tuple[Codes, ...]
NOWHERE: Places = (frozenset(),) * len(LEVELS)


@dataclass(frozen=True)
class Wish:
    """What a job's labels ask for."""

    places: Places
    required: bool
    labels: frozenset[tuple[str, str]]  # which a node must carry


def warn_of_stray_keys(labels: Mapping[str, str]) -> None:
    """A misspelt key would otherwise leave a node without its place, and nothing to show why."""
    for key in labels:
        if key.lower().startswith(NODE) and key not in NODE_KEYS:
            message = f"{key} is not a location label. Write one of: {', '.join(NODE_KEYS)}."
            warnings.warn(message, stacklevel=1)


def node_places(labels: Mapping[str, str]) -> Places:
    """Where a node is. A country or continent that it leaves out follows from the level below."""
    city, country, continent = (labels.get(key, "") for key in NODE_KEYS[1:])
    cities, countries = _look_up("city", city), _look_up("country", country)
    # Córdoba is in three countries, and only the node's own can say which is meant.
    cities = frozenset(code for code in cities if code[:2] in countries) or cities
    if not country and len(places.countries_of(cities)) == 1:
        countries = places.countries_of(cities)
    continents = _look_up("continent", continent) if continent else places.continents_of(countries)
    return cities, countries, continents


def job_wish(labels: Mapping[str, str]) -> Wish:
    known = {REQUIRED.lower(): REQUIRED, PREFERRED.lower(): PREFERRED}
    wished, others = {}, set()
    for key, value in labels.items():
        if not key.lower().startswith(LOCATION):
            others.add((key, value))
        elif key.lower() not in known:
            raise InputError(f"{key} is not a location label. Write {REQUIRED} or {PREFERRED}.")
        elif value:
            wished[known[key.lower()]] = _listed_places(key, value)
    listed = wished.get(REQUIRED, wished.get(PREFERRED, NOWHERE))
    return Wish(listed, REQUIRED in wished, frozenset(others))


def _listed_places(key: str, value: str) -> Places:
    fields = value.split("-")
    if len(fields) != len(LEVELS):
        raise InputError(
            f'{key}={value} needs exactly two "-", and has {len(fields) - 1}. Write '
            "cities-countries-continents, as in Braga_Porto-PT-Europe. A list may be empty, as in "
            "-PT-. Leave out any hyphen within a name."
        )
    return tuple(
        frozenset().union(*(_look_up(level, name) for name in field.split("_")))
        for level, field in zip(LEVELS, fields, strict=True)
    )


def _look_up(level: str, name: str) -> Codes:
    found = places.codes(level, name)
    if name.strip() and not found:
        nearest = get_close_matches(name.lower(), places.names(level), n=1)
        hint = f" Did you mean {nearest[0].title()!r}?" if nearest else ""
        warnings.warn(f"{name!r} is not a known {level}, and is skipped.{hint}", stacklevel=1)
    return found

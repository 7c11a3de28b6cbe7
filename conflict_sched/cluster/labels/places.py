"""Real place names as codes. Countries and their subdivisions come from ISO 3166, by pycountry."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

import pycountry

LEVELS = ("city", "country", "continent")

# ISO 3166 has no continents. These are the countries of each as GeoNames has them.
_CONTINENTS = {
    ("AF", "Africa"): "AO BF BI BJ BW CD CF CG CI CM CV DJ DZ EG EH ER ET GA GH GM GN GQ GW KE KM "
    "LR LS LY MA MG ML MR MU MW MZ NA NE NG RE RW SC SD SH SL SN SO SS ST SZ TD TG TN TZ UG YT ZA "
    "ZM ZW",
    ("AN", "Antarctica"): "AQ BV GS HM TF",
    ("AS", "Asia"): "AE AF AM AZ BD BH BN BT CC CN GE HK ID IL IN IO IQ IR JO JP KG KH KP KR KW KZ "
    "LA LB LK MM MN MO MV MY NP OM PH PK PS QA SA SG SY TH TJ TM TR TW UZ VN YE",
    ("EU", "Europe"): "AD AL AT AX BA BE BG BY CH CY CZ DE DK EE ES FI FO FR GB GG GI GR HR HU IE "
    "IM IS IT JE LI LT LU LV MC MD ME MK MT NL NO PL PT RO RS RU SE SI SJ SK SM UA VA",
    ("NA", "North America"): "AG AI AW BB BL BM BQ BS BZ CA CR CU CW DM DO GD GL GP GT HN HT JM KN "
    "KY LC MF MQ MS MX NI PA PM PR SV SX TC TT US VC VG VI",
    ("OC", "Oceania"): "AS AU CK CX FJ FM GU KI MH MP NC NF NR NU NZ PF PG PN PW SB TK TL TO TV UM "
    "VU WF WS",
    ("SA", "South America"): "AR BO BR CL CO EC FK GF GY PE PY SR UY VE",
}
_CONTINENT_OF = {
    country: code for (code, _), countries in _CONTINENTS.items() for country in countries.split()
}

Codes = frozenset[str]


def codes(level: str, name: str) -> Codes:
    """What a name stands for: nothing if it is unknown, and several codes if places share it.

    Letter case, accents, spaces and punctuation do not count.
    """
    return _index(level).get(_plain(name), frozenset())


def countries_of(cities: Codes) -> Codes:
    return frozenset(city[:2] for city in cities)


def continents_of(countries: Codes) -> Codes:
    return frozenset(_CONTINENT_OF[code] for code in countries if code in _CONTINENT_OF)


def names(level: str) -> list[str]:
    """Every spelling that is known, in lower case."""
    return list(_index(level))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


@cache
def _index(level: str) -> dict[str, Codes]:
    official: dict[str, set[str]] = defaultdict(set)
    other: dict[str, set[str]] = defaultdict(set)
    for code, name, *aliases in _spellings(level):
        official[_plain(name)].add(code)
        for alias in (code, *aliases):
            other[_plain(alias)].add(code)
    return {name: frozenset(found) for name, found in (other | official).items() if name}


def _spellings(level: str) -> list[tuple[str, ...]]:
    """Each place's code, its name and its further names."""
    if level == "continent":
        return list(_CONTINENTS)
    if level == "country":
        further = ("alpha_3", "common_name", "official_name")
        return [
            (country.alpha_2, country.name, *(getattr(country, key, "") for key in further))
            for country in pycountry.countries
        ]
    # The standard writes "Girona [Gerona]" and "London, City of".
    return [
        (city.code, city.name.split("[")[0], city.name.split(",")[0], *_bracketed(city.name))
        for city in pycountry.subdivisions
    ]


def _bracketed(name: str) -> list[str]:
    return re.findall(r"\[(.*?)(?: [A-Z]{2}-\w+)?\]", name)

"""A league of placements: its entrants, and the search for the best built-in opponent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.grid import ARM, Grid, label_of
from conflict_sched.experiments.league.tuning import search
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import PLACEMENT, built_in

Keys = dict[str, Any]

_PLACEMENT, _TOP = "schedulers.placement", "ranking.top"
#: These repeat another placement, or need what only their own workloads have.
_LEFT_OUT = ("omega", "ahpg", "nomad:batch", "location")
OPPONENTS = tuple(
    one.name
    for one in PLACEMENT
    if one.can_weigh and not one.parameter and one.name not in _LEFT_OUT
)
#: The keys, and the table, that only say how machines are chosen. An entrant that set any other
#: would not be playing the same match as its opponents.
_OWN = (
    *(_PLACEMENT, "schedulers.placement_game", "schedulers.parameters", "schedulers.batch"),
    *("commit.candidates", "moldable.max_cores", "pods.clustering", "pods.inflation", "ranking"),
)
#: These are in that table, but describe the cell.
_OF_THE_CELL = ("ranking.mismatch_slowdown", "ranking.links", "ranking.require_node_label")
_WITH_TOP = " top="


def entrants(given: Any) -> dict[str, Keys]:
    """Each entrant's keys by its label, from one entrant, a list, or a dict that names them."""
    if isinstance(given, Mapping) and not _is_keys(given):
        named = [(str(name), _keys(one)) for name, one in given.items()]
    else:
        many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        named = [(_label(keys), keys) for keys in map(_keys, given if many else [given])]
    if not named:
        raise InputError("A league needs at least one placement.")
    if len(dict(named)) < len(named):
        raise InputError("Two placements have the same name. Name them in a dict.")
    return dict(named)


def _is_keys(given: Mapping[str, Any]) -> bool:
    return any(str(key).partition(".")[0] in Scenario.model_fields for key in given)


def _keys(entrant: Any) -> Keys:
    given = entrant if isinstance(entrant, Mapping) else {_PLACEMENT: entrant}
    (keys,) = Grid.of({ARM: [given]}, 1, 0).axes[ARM].values()
    for key in keys:
        if is_shared(key):
            raise InputError(
                f"A placement cannot bring its own {key}, which it shares with its opponents. "
                "Set it for all with overrides, or --set."
            )
    return keys


def is_shared(key: str) -> bool:
    """A misspelt key is not, so that the scenario's own check can suggest the right one."""
    table, _, rest = key.partition(".")
    name, field = rest.partition(".")[0], Scenario.model_fields.get(table)
    if field is None or name not in getattr(field.annotation, "model_fields", ()):
        return False
    return f"{table}.{name}" in _OF_THE_CELL or not {table, f"{table}.{name}"} & {*_OWN}


def _label(keys: Keys) -> str:
    words = [
        label_of(value) if key == _PLACEMENT else f"{key.rpartition('.')[2]}={label_of(value)}"
        for key, value in keys.items()
    ]
    return " ".join(words) or "unchanged"


def opponent_keys(opponent: str) -> Keys:
    """The keys of an opponent, which is named as "random" or as "lrp top=8"."""
    name, _, top = opponent.partition(_WITH_TOP)
    return {_PLACEMENT: name, _TOP: int(top or 1)}


def best_placements(
    costs: Callable[[Sequence[str]], list[Any]], names: Sequence[str] = OPPONENTS
) -> list[str]:
    """The three cheapest opponents, best first. `costs` gives something to sort each by."""
    coarse = [_opponent(name, top) for name in names for top in _first_tops(name)]
    return search(costs, coarse, _neighbours)


def _reads_top(name: str) -> bool:
    policy = built_in("placement", name)
    return policy is not None and _TOP in policy.reads


def _first_tops(name: str) -> tuple[int, ...]:
    return (1, 16, 256) if _reads_top(name) else (1,)


def _opponent(name: str, top: int) -> str:
    return f"{name}{_WITH_TOP}{top}" if top > 1 else name


def _neighbours(opponent: str) -> list[str]:
    """Its `top` moved each way by 19%, 41%, and factors of 2 and 4, which span the first grid."""
    name, top = opponent_keys(opponent).values()
    steps = (-8, -4, -2, -1, 1, 2, 4, 8) if _reads_top(name) else ()
    return [_opponent(name, round(top * 2 ** (step / 4))) for step in steps]

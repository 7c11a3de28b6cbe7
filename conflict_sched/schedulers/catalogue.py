"""The built-in policies by name. Importing this loads none of them."""

import math

from conflict_sched.errors import InputError, suggestion
from conflict_sched.schedulers.matching import catalogue as matching
from conflict_sched.schedulers.pods import catalogue as pods
from conflict_sched.schedulers.policy import Parameter, Policy
from conflict_sched.schedulers.ranking import catalogue as ranking

_OMEGA = "Schwarzkopf and others, Omega (2013)"
_WANG = "after Wang, Chen, He and others (2018)"

SIZING = (
    Policy("nash", "nash:nash", "Play the stage game's equilibrium", _WANG, plays_game=True),
    Policy(
        "best-response",
        "nash:best_response",
        "Answer the rivals' observed demand once",
        _WANG,
        plays_game=True,
    ),
    Policy("max", "sizing:maximum", "One container for each task", _OMEGA),
    Policy("min", "sizing:minimum", "One container"),
    Policy(
        "fraction",
        "sizing:fraction",
        "A share F of the tasks, rounded up",
        parameter=Parameter("F", "above 0 and at most 1", lambda value: 0 < value <= 1),
    ),
    Policy(
        "cap",
        "sizing:cap",
        "At most K containers",
        parameter=Parameter("K", "a whole number from 1", lambda k: k >= 1 and k.is_integer()),
    ),
    Policy(
        "global-cap",
        "sizing:global_cap",
        "The base request, and more while utilisation stays under U",
        _OMEGA,
        Parameter("U", "from 0 to 1", lambda value: 0 <= value <= 1),
    ),
    Policy(
        "relative",
        "sizing:relative",
        "At most R times the base request",
        _OMEGA,
        Parameter("R", "at least 1", lambda value: value >= 1),
    ),
)

PLACEMENT = (
    Policy("random", "placement:random", "Any machine with room, drawn anew for each container"),
    Policy("first-fit", "placement:first_fit", "The lowest-numbered machine with room"),
    Policy("best-fit", "packing:best_fit", "The machine left with the least free"),
    Policy("worst-fit", "packing:worst_fit", "The machine with the most free"),
    Policy("omega", "omega:omega", "Random, with the very draws of Google's simulator", _OMEGA),
    *ranking.PLACEMENT,
    *matching.PLACEMENT,
    *pods.PLACEMENT,
)

POLICIES = {"sizing": SIZING, "placement": PLACEMENT}
#: Policies that other keys of a scenario choose: key, description, source.
OTHER_KEYS = (*matching.TABLES, *pods.TABLES)


def look_up(kind: str, text: str) -> tuple[Policy, tuple[float, ...]] | None:
    """The built-in policy that `text` names, with its arguments, or None for a `module:Name`."""
    name, colon, argument = (part.strip() for part in text.partition(":"))
    known = {policy.name: policy for policy in POLICIES[kind]}
    policy = known.get(name.lower())
    if argument.isidentifier() and not (policy and policy.parameter):
        return None
    if policy is None:
        hint = suggestion(name, known)
        raise InputError(f"unknown {kind} policy {text!r}. {hint} Your own is named module:Name.")
    if policy.parameter is None:
        if colon:
            raise InputError(f"{policy.name} takes no parameter, but got {text!r}.")
        return policy, ()
    try:
        value = float(argument)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and policy.parameter.valid(value)):
        letter, rule = policy.parameter.letter, policy.parameter.rule
        raise InputError(f"{text!r} should be {policy.usage}, where {letter} is {rule}.")
    return policy, (value,)


def built_in(kind: str, choice: object) -> Policy | None:
    """The entry for a scenario's choice of policy, or None if it is the user's own."""
    found = look_up(kind, choice) if isinstance(choice, str) else None
    return found[0] if found else None

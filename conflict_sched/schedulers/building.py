"""From the names in a scenario to a scheduler's hooks."""

from typing import Any

from conflict_sched.compiled.kernels import Hook
from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import built_in, places_pods
from conflict_sched.scenario.tables.schedulers import SchedulerSettings
from conflict_sched.scenario.user_code.variables import RunVariables
from conflict_sched.schedulers.by_name import built_in_hook
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.preemption.own import by_own_policy
from conflict_sched.schedulers.preemption.planning import by_rule
from conflict_sched.schedulers.users.hooks import observer, python_policy


def install_policies(context: Context) -> None:
    scheduler, settings = context.scheduler, context.settings
    scheduler.own = copy_policies(context.scenario, settings)
    if context.scenario.commit.traits.probes:
        scheduler.sizing = _build(context, "sizing", "max")
    else:
        if not places_pods(settings.placement):  # a job of pods is a gang, with no size to choose
            scheduler.sizing = _build(context, "sizing", settings.sizing)
        scheduler.placement = _build(context, "placement", settings.placement)
    if custom := context.scenario.commit.own_preemption:
        scheduler.preemption = by_own_policy(context, custom)
    elif context.scenario.commit.preempt != "none":
        scheduler.preemption = by_rule(context)
    if any(hasattr(own, "observe") for own in scheduler.own.values()):
        scheduler.observer = observer(context)


def copy_policies(scenario: Scenario, settings: SchedulerSettings) -> dict[str, Any]:
    """One scheduler's copies of the user's policies, by kind. One named twice is copied once."""
    copies: dict[Any, Any] = {}
    own = {}
    for kind, choice in scenario.own_choices(settings).items():
        if choice.identity not in copies:
            copies[choice.identity] = choice.copy(settings.parameters)
        own[kind] = copies[choice.identity]
        choice.method(METHODS[kind], own[kind])
    return own


def variables_for(scenario: Scenario, outside: bool = False) -> RunVariables:
    """A fresh start for the user's code. With `outside`, only queues and models run here."""
    settings = scenario.schedulers
    tables = (settings, *settings.each.values())
    policies = [table.queue for table in tables] if outside else scenario.own_policies()
    own = [one for one in (*policies, scenario.predictor.model) if isinstance(one, Custom)]
    with scenario.importing():
        return RunVariables([one.load() for one in own])


def check_parameters(scenario: Scenario) -> None:
    settings, customs = scenario.schedulers, scenario.own_policies()
    for table in (settings, *settings.each.values()):
        for name in table.parameters if customs else ():
            if not any(custom.accepts(name) for custom in customs):
                names = " or ".join(dict.fromkeys(map(str, customs)))
                raise InputError(f"schedulers.parameters.{name} is no parameter of {names}.")


def _build(context: Context, kind: str, choice: Any) -> Hook:
    if built_in(kind, choice) is None:
        return python_policy(context, kind, choice)
    context = context.for_sizing() if kind == "sizing" else context
    return built_in_hook(context, kind, choice, context.plays)

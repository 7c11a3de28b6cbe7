"""From the names in a scenario to a scheduler's hooks."""

from importlib import import_module
from typing import Any

from conflict_sched.compiled.kernels import Hook
from conflict_sched.scenario.policies import built_in, places_pods
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.users import python_policy


def install_policies(context: Context) -> None:
    if not places_pods(
        context.settings.placement
    ):  # a job of pods is a gang, with no size to choose
        context.scheduler.sizing = _build(context, "sizing", context.settings.sizing)
    context.scheduler.placement = _build(context, "placement", context.settings.placement)


def _build(context: Context, kind: str, choice: Any) -> Hook:
    policy = built_in(kind, choice)
    if policy is None:
        return python_policy(context, kind, choice)
    module, function = policy.builder.split(":")
    builder = getattr(import_module(f"conflict_sched.schedulers.{kind}.{module}"), function)
    return builder(context, *map(float, choice.split(":")[1:]))

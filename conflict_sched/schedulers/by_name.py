"""From a built-in policy's name to its hook."""

from importlib import import_module

from conflict_sched.compiled.kernels import Hook
from conflict_sched.scenario.policies import look_up
from conflict_sched.schedulers.context import Context


def built_in_hook(context: Context, kind: str, name: str, as_scores: bool = False) -> Hook:
    found = look_up(kind, name)
    assert found is not None
    policy, arguments = found
    module, function = ((as_scores and policy.as_scores) or policy.builder).split(":")
    builder = getattr(import_module(f"conflict_sched.schedulers.{kind}.{module}"), function)
    return builder(context, *arguments)

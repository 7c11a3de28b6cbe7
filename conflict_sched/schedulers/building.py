"""From the names in a scenario to a scheduler's hooks."""

from importlib import import_module
from typing import Any

from conflict_sched.compiled.kernels import Hook
from conflict_sched.schedulers.catalogue import built_in
from conflict_sched.schedulers.site import Site
from conflict_sched.schedulers.view import python_policy


def install_policies(site: Site) -> None:
    site.scheduler.sizing = _build(site, "sizing", site.settings.sizing)
    site.scheduler.placement = _build(site, "placement", site.settings.placement)


def _build(site: Site, kind: str, choice: Any) -> Hook:
    policy = built_in(kind, choice)
    if policy is None:
        return python_policy(site, kind, choice)
    module, function = policy.builder.split(":")
    builder = getattr(import_module(f"conflict_sched.schedulers.{module}"), function)
    return builder(site, *map(float, choice.split(":")[1:]))

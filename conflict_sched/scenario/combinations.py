"""Combinations of architecture, engine and policy that make no sense, refused by name."""

from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import built_in

_ON_ACTORS = ("shared", "partitioned")
# Keys that these architectures would have to ignore, with their harmless values.
_MEANINGLESS: dict[str, dict[str, object]] = {
    "monolithic": {"schedulers.refresh": 0, "commit.service_time": 0},
    "offers": {"schedulers.refresh": 0, "commit.service_time": 0, "commit.detect": "fit"},
    "apollo": {
        "commit.service_time": 0,
        "commit.detect": "fit",
        "commit.accept": "incremental",
        "jobs.retry": "backoff",
    },
}


def check_support(scenario: Scenario) -> None:
    name, schedulers = scenario.commit.architecture, scenario.schedulers

    def refuse(what: str, remedy: str) -> InputError:
        return InputError(f"The {name} architecture does not support {what}. {remedy}")

    if scenario.run.engine != "local" and name not in _ON_ACTORS:
        raise refuse(f"the {scenario.run.engine} engine", "Set run.engine to local.")
    for kind, choice in schedulers.policies():
        policy = built_in(kind, choice)
        if policy and policy.architectures and name not in policy.architectures:
            raise refuse(f"the {policy.name} {kind}", f"Use {' or '.join(policy.architectures)}.")
        if name == "monolithic" and str(choice) != str(getattr(schedulers, kind)):
            raise refuse(f"a {kind} for one scheduler", "It has one, set by schedulers." + kind)
    for key, harmless in _MEANINGLESS.get(name, {}).items():
        table, field = key.split(".")
        own = map(schedulers.of, schedulers.each) if table == "schedulers" else ()
        for settings in (getattr(scenario, table), *own):
            if getattr(settings, field) != harmless:
                raise refuse(f"{key} = {getattr(settings, field)}", f"Leave it at {harmless}.")

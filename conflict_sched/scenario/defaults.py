"""The keys whose defaults depend on the workload, or on other keys."""

from collections import defaultdict
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.scenario.combinations import check_support, is_supported
from conflict_sched.scenario.loading import Scenario, values_of
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.workload.formats.machines import read_site
from conflict_sched.workload.formats.slurm.site import Site
from conflict_sched.workload.model.priorities import priority_column
from conflict_sched.workload.model.production import production_priority
from conflict_sched.workload.model.workload import PRIORITY, Workload

_WHOLE = {"schedulers.sizing": "max", "schedulers.container_time": 0.0}
_BATCH = {**_WHOLE, "schedulers.count": 1, "schedulers.job_time": 0.0}
#: The defaults that each value of `schedulers.system` gives other keys.
SYSTEMS: dict[str, dict[str, Any]] = {
    "none": {},
    "batch": {"schedulers.queue": "easy", "schedulers.placement": "first-fit", **_BATCH},
    "slurm": {"schedulers.queue": "backfill", "schedulers.placement": "slurm", **_BATCH},
    # The times are those measured of one real scheduler. See docs/validation.md.
    "kubernetes": {
        **_WHOLE,
        "schedulers.placement": "kubernetes",
        "schedulers.count": 1,
        "schedulers.job_time": 0.001,
        "schedulers.queue": "priority",
        "commit.preempt": "kubernetes",
        "commit.lag": 0.025,
    },
    "nomad": {
        **_WHOLE,
        "schedulers.placement": "nomad",
        "schedulers.job_time": 0.03,
        "schedulers.shared_queue": True,
        "schedulers.queue": "priority",
        "commit.retry_delay": 0.0,
        # One Raft write. Plans are applied one at a time, which puts the workers out of step: each
        # then misses a plan of every rival, where workers in step would miss half as many.
        "commit.service_time": 0.0075,
    },
}
#: Those that are left out where they would not combine with the rest of a scenario.
OPTIONAL = ("schedulers.shared_queue", "commit.preempt", "commit.lag", "commit.service_time")
_BY_TASK = {"jobs.tasks": "pull", "jobs.release": "container"}
#: The defaults that an architecture gives other keys. These two grant room a piece at a time, for
#: whichever task is next. If tasks were tied to containers, a job would idle on its first pieces.
BY_ARCHITECTURE: dict[str, dict[str, Any]] = {"offers": _BY_TASK, "apollo": _BY_TASK}
#: The fewest probes of a job: in Eagle's simulator, and in Sparrow's and Hawk's.
_MANY_PROBES, _FEW_PROBES = 20, 2
_DEPENDENT = (
    *(
        tuple(key.split("."))
        for key in sorted(set().union(*SYSTEMS.values(), *BY_ARCHITECTURE.values()))
    ),
    ("probes", "minimum"),
    *(("schedulers", key) for key in ("system", "half_life")),
    *(("slurm", key) for key in SlurmSettings.model_fields),
    ("commit", "production_priority"),
    ("workload", "warmup"),
)


def site_of(scenario: Scenario) -> Site:
    file = scenario.cluster.machines_file
    return scenario.read(file, read_site) if file else Site()


def for_workload(scenario: Scenario, workload: Workload) -> Scenario:
    """The scenario with the defaults that this workload decides. Its result stores this one."""
    scenario = _with_site(_with_system(_with_architecture(scenario), workload), workload)
    if "carried_over" in workload.jobs:
        scenario = _by_default(scenario, "workload", warmup=_carried_over_time(workload))
    _check_priorities(scenario, workload)
    jobs = workload.jobs
    if "scheduler" in jobs and len(jobs) and "count" not in scenario.schedulers.model_fields_set:
        scenario = _with(scenario, "schedulers", count=int(jobs["scheduler"].nunique()))
    if scenario.commit.preempt == "borg" and scenario.commit.production_priority is None:
        scenario = _with(scenario, "commit", production_priority=_boundary(workload))
    return scenario


def _with(scenario: Scenario, table: str, **values: Any) -> Scenario:
    return scenario.model_copy(update={table: getattr(scenario, table).model_copy(update=values)})


def _by_default(scenario: Scenario, table: str, **values: Any) -> Scenario:
    given = getattr(scenario, table).model_fields_set
    return _with(scenario, table, **{key: values[key] for key in values.keys() - given})


def _with_architecture(scenario: Scenario) -> Scenario:
    name, probes = scenario.commit.architecture, scenario.probes
    for dotted, value in BY_ARCHITECTURE.get(name, {}).items():
        table, key = dotted.split(".")
        scenario = _by_default(scenario, table, **{key: value})
    if scenario.commit.traits.probes and probes.minimum is None:
        # Two probes leave a small job behind long ones. But whoever sets the ratio or an early
        # binding is studying so many choices for each task, and more probes would hide that.
        is_open = probes.binding == "late" and "ratio" not in probes.model_fields_set
        many = is_open or name == "eagle"
        scenario = _with(scenario, "probes", minimum=_MANY_PROBES if many else _FEW_PROBES)
    return scenario


def _with_system(scenario: Scenario, workload: Workload) -> Scenario:
    settings = scenario.schedulers
    system = workload.system if settings.system == "auto" else settings.system
    chosen, defaults = _with(scenario, "schedulers", system=system), dict(SYSTEMS[system])
    if not defaults:
        return chosen
    for key in _needless(scenario, workload, defaults):
        defaults.pop(key, None)
    for key in sorted(defaults, key=OPTIONAL.__contains__):
        table, name = key.split(".")
        further = _by_default(chosen, table, **{name: defaults[key]})
        chosen = further if key not in OPTIONAL or is_supported(further) else chosen
    # A log can be the workload of any experiment, and one on another architecture is no replay.
    # Kubernetes' schedulers are given node pools in earnest, so a partition is still its own.
    own = ("shared", "monolithic", *["partitioned"] * (system == "kubernetes"))
    is_other = scenario.commit.architecture not in own
    if settings.system == "auto" and (is_other or not is_supported(chosen)):
        return _with(scenario, "schedulers", system="none")
    check_support(chosen)
    return chosen


def _needless(scenario: Scenario, workload: Workload, defaults: dict[str, Any]) -> list[str]:
    """The defaults of a system that the schedulers named, or a lack of priorities, rule out."""
    needless, jobs = [], workload.jobs
    if scenario.schedulers.each or "scheduler" in jobs:
        needless += ["schedulers.count", "schedulers.shared_queue"]
    if defaults.get("schedulers.queue") == "priority" and not priority_column(jobs):
        needless += ["schedulers.queue", "commit.preempt"]
    return needless


def _with_site(scenario: Scenario, workload: Workload) -> Scenario:
    if "backfill" not in values_of(scenario, "schedulers.queue"):
        return scenario
    # A log's own priorities hold the site's fair share already, and all else that it weighs.
    computes_shares = "owner" in workload.jobs and not priority_column(workload.jobs)
    for dotted, value in site_of(scenario).keys.items():
        if computes_shares or dotted != "schedulers.half_life":
            table, key = dotted.split(".")
            scenario = _by_default(scenario, table, **{key: value})
    return scenario


def _carried_over_time(workload: Workload) -> float:
    """Jobs from before a log's export began fill the cell, but say nothing of their own time."""
    jobs = workload.jobs
    own = jobs["submit_time"][jobs["carried_over"].ne(True)]
    return float(own.iloc[0] - jobs["submit_time"].iloc[0]) if len(own) else 0.0


def _check_priorities(scenario: Scenario, workload: Workload) -> None:
    if priority_column(workload.jobs):
        return
    if scenario.commit.preempt in ("borg", "kubernetes"):
        setting = f'commit.preempt = "{scenario.commit.preempt}"'
    elif "priority" in values_of(scenario, "schedulers.queue"):
        setting = 'schedulers.queue = "priority"'
    else:
        return
    remedy = "Give the jobs a column priority, or name another in workload.priority."
    if PRIORITY in workload.jobs:
        remedy = "Its column priority must hold whole numbers, or workload.priority name another."
    raise InputError(f"{setting} needs priorities, but {workload.name} has none. {remedy}")


def _boundary(workload: Workload) -> int:
    boundary = production_priority(workload)
    if boundary is None:
        low, high = workload.priority.min(initial=2**62), workload.priority.max(initial=-(2**62))
        span = f" Its priorities run from {low} to {high}." if low <= high else ""
        raise InputError(
            'commit.preempt = "borg" needs commit.production_priority, the least priority that is '
            f"never evicted, and {workload.name} does not say which that is.{span}"
        )
    return boundary


class DefaultsTaken:
    """The defaults that the variants of one scenario took, for the scenario that is stored."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, ...], set[Any]] = defaultdict(set)

    def add(self, given: Scenario, complete: Scenario) -> None:
        """`complete` is what `for_workload` made of the variant that was `given`."""
        for table, key in _DEPENDENT:
            if key not in getattr(given, table).model_fields_set:
                self._taken[table, key].add(getattr(getattr(complete, table), key))

    def resolved(self, scenario: Scenario) -> dict[str, Any]:
        """All keys with their values, less those whose defaults differed between the variants.

        Any one value of such a key would change some variants if they were run again from this.
        """
        values = scenario.resolved_for_any_seed()
        for (table, key), taken in self._taken.items():
            if key in getattr(scenario, table).model_fields_set:
                continue
            if len(taken) > 1 or None in taken:
                values[table].pop(key, None)
            else:
                (values[table][key],) = taken
        is_probed = any(self._taken.get(("probes", "minimum"), ()))
        if is_probed and "ratio" not in scenario.probes.model_fields_set:
            del values["probes"]["ratio"]  # to name it would change the default minimum
        return values

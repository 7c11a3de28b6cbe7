"""From a scenario to its result, on the engine that it names."""

import warnings
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from conflict_sched.engine.result import Result
from conflict_sched.folders import check_output
from conflict_sched.result.folder import MARKER
from conflict_sched.scenario.combinations import check_support
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.scenario.defaults import site_of
from conflict_sched.scenario.effects import warn_of_idle_keys
from conflict_sched.scenario.loading import Scenario, Source, load_scenario
from conflict_sched.scenario.weights import read_weights
from conflict_sched.schedulers.building import check_parameters, copy_policies, variables_for
from conflict_sched.schedulers.estimates.predictor import new_model, past_jobs
from conflict_sched.schedulers.placement.scoring.typical import typical_jobs
from conflict_sched.workload.formats.machines import read_machines
from conflict_sched.workload.loading import GIVEN, workload_for
from conflict_sched.workload.model.workload import Workload


def run(
    scenario: Source = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    workload: Workload | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Result:
    """Run one scenario.

    `scenario` is a TOML file, a dictionary of the same form, or nothing for the defaults.
    `overrides` sets keys by dotted name; a policy may be an object. `workload` takes the place of
    the one that the scenario names. With `out` the result is saved in that folder.

    Examples:
        >>> result = conflict_sched.run("demo", {"schedulers.sizing": "cap:64"})
        >>> slowest = result.jobs.nlargest(3, "response_time")
    """
    checked = load_scenario(scenario, overrides)
    if out is not None:
        check_output(Path(out), MARKER, overwrite)
    result = simulate(*inputs(checked, workload))
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def inputs(scenario: Scenario, workload: Workload | None) -> tuple[Scenario, Workload]:
    """Ready to simulate. A workload that is given takes the place of the scenario's."""
    scenario = prepare(scenario if workload is None else load_scenario(scenario, GIVEN))
    return scenario, workload_for(scenario.workload, workload, scenario.jobs.startup)


def prepare(scenario: Scenario, in_batch: bool = False) -> Scenario:
    """Refuse what cannot run, and load what the scenario names so that it can travel."""
    check_support(scenario)
    if not in_batch:  # a batch warns once, and names the arms
        warn_of_idle_keys(scenario)
    with variables_for(scenario):
        _make_trial_copies(scenario)
    check_parameters(scenario)
    if scenario.cluster.machines_file:
        scenario.read(scenario.cluster.machines_file, read_machines)
        if ignored := site_of(scenario).not_modelled:
            name, listed = scenario.cluster.machines_file.name, ", ".join(ignored)
            warnings.warn(f"{name} sets what is not modelled: {listed}.", stacklevel=1)
    if scenario.ranking.weights_file:
        scenario.read(scenario.ranking.weights_file, read_weights)
    typical_jobs(scenario)
    if scenario.predictor.model is not None:
        past_jobs(scenario)
    return scenario


def _make_trial_copies(scenario: Scenario) -> None:
    for settings in (scenario.schedulers, *map(scenario.schedulers.of, scenario.schedulers.each)):
        copy_policies(scenario, settings)
        if isinstance(settings.queue, Custom):
            settings.queue.method(METHODS["queue"], settings.queue.copy(settings.parameters))
    if scenario.predictor.model is not None:
        new_model(scenario)


def simulate(scenario: Scenario, workload: Workload, lean: bool = False) -> Result:
    """`workload` already has the window and other changes of the scenario's [workload] table.

    With `lean`, nobody will read the table of attempts.
    """
    check_support(scenario)
    engine = import_module(f"conflict_sched.engine.{scenario.run.engine}")
    options = {"lean": lean} if scenario.run.engine == "local" else {}
    with scenario.importing():
        record = engine.simulate(scenario, workload, **options)
    return Result(**vars(record), _source=(scenario, workload))

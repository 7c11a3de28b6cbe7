"""A run-time predictor: what it is shown, and the checks on what it answers."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.seeds import generator
from conflict_sched.settings import MAX_SECONDS
from conflict_sched.workload.loading import load
from conflict_sched.workload.model.workload import Workload

# A list of what is shown, not of what is hidden: `estimate` and `deadline` can give away the truth.
_DECLARED = ("tasks", "param", "owner", "job_class")


def features(workload: Workload) -> pd.DataFrame:
    """What is known of each job when it is submitted."""
    jobs = workload.jobs
    return jobs[[name for name in (*workload.resources, *_DECLARED) if name in jobs]]


def new_model(scenario: Scenario) -> Any:
    """The predict method of a new copy of the model."""
    if scenario.predictor.model != "network":
        return scenario.predictor.model.method("predict")
    from conflict_sched.schedulers.estimates.neural import NeuralPredictor

    return NeuralPredictor(int(generator(scenario.seed, "predictor").integers(2**32))).predict


class Predictor:
    """A copy of the scenario's model that has learned the scenario's history."""

    def __init__(self, scenario: Scenario, columns: list[str]) -> None:
        settings = scenario.predictor
        self._name, self._prior = str(settings.model), settings.prior
        self._predict = new_model(scenario)
        self._fit: Any = getattr(getattr(self._predict, "__self__", None), "fit", None)
        self.online = settings.online and self._fit is not None
        #: Whether it can answer. A model that will never be taught is taken to know already.
        self.ready = not self.online
        self._history = _history(scenario, columns)
        if self._history is not None and self._fit is not None:
            self._learn(self._history)

    def learn(self, seen: pd.DataFrame, seconds: Floats) -> None:
        """Start again from the history and these jobs, the oldest first."""
        self._learn(pd.concat([self._history, seen.assign(duration=seconds)], ignore_index=True))

    def _learn(self, examples: pd.DataFrame) -> None:
        try:
            self._fit(examples.drop(columns="duration"), examples["duration"].to_numpy(copy=True))
        except Exception as error:
            raise RunError(f"The predictor {self._name} failed in fit: {error!r}.") from error
        self.ready = True

    def predict(self, asked: pd.DataFrame) -> Floats:
        if not self.ready or asked.empty:
            return np.full(len(asked), self._prior)
        try:
            seconds = np.asarray(self._predict(asked.reset_index(drop=True)), np.float64).ravel()
        except Exception as error:
            raise RunError(f"The predictor {self._name} failed in predict: {error!r}.") from error
        if len(seconds) != len(asked) or not ((seconds >= 0) & (seconds <= MAX_SECONDS)).all():
            raise RunError(
                f"The predictor {self._name} must return one time for each of the {len(asked):,} "
                f"rows, from 0 to {MAX_SECONDS:g} seconds. It returned {len(seconds):,}, "
                f"from {seconds.min(initial=np.inf):g} to {seconds.max(initial=-np.inf):g}."
            )
        return seconds


def past_jobs(scenario: Scenario) -> pd.DataFrame | None:
    path = scenario.predictor.history
    if path is None:
        return None
    if path == scenario.workload.path:
        raise InputError(
            "predictor.history is the workload itself, so the predictor would know the answers. "
            "Give it a table of earlier jobs."
        )
    jobs = scenario.read(path, _read_history)
    if jobs.empty:
        raise InputError(f"{path} has no jobs for the predictor to learn from.")
    return jobs


def _read_history(path: Path) -> pd.DataFrame:
    return load(path).jobs


def _history(scenario: Scenario, columns: list[str]) -> pd.DataFrame | None:
    if (jobs := past_jobs(scenario)) is None:
        return None
    jobs = jobs.assign(owner=jobs.get("owner", ""), job_class=jobs.get("job_class", "batch"))
    if missing := [name for name in columns if name not in jobs]:
        path = scenario.predictor.history
        raise InputError(f"{path} needs a column {', '.join(missing)}, as the workload has.")
    return jobs[[*columns, "duration"]]

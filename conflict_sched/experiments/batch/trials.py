"""Runs for a search, in which settings that are refused or that fail cost no others."""

import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any

import pandas as pd

from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import Grid
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.store import FORMAT_VERSION, Store
from conflict_sched.experiments.batch.task import EndedRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Keys = Mapping[str, Any]


class Trials:
    """Runs settings on seeds, and counts the runs."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        #: The runs that were not found in the store.
        self.simulated = 0
        self._first_failure: EndedRun | None = None

    def run(self, settings: Sequence[Keys], seeds: Sequence[int], label: str) -> list[pd.DataFrame]:
        """For each of the settings, a row a seed: its `seed`, its summary and any `error`."""
        refusals = [self._refusal({**keys, "seed": seeds[0]}) for keys in settings]
        allowed = [keys for keys, refusal in zip(settings, refusals, strict=True) if not refusal]
        outcomes = self.runner.run([{**k, "seed": seed} for k in allowed for seed in seeds], label)
        self.simulated += sum(not outcome.reused for outcome in outcomes)
        ended = iter(outcomes)
        return [self._table(seeds, [one or next(ended) for _ in seeds]) for one in refusals]

    def failure(self, lead: str) -> Exception:
        """The error for a search that has nothing but failures to go by."""
        first = self._first_failure or EndedRun()
        error = (InputError if first.bad_input else RunError)(f"{lead}: {first.error}")
        error.add_note(first.traceback or "")
        return error

    def _refusal(self, change: Keys) -> EndedRun | None:
        try:
            self.runner.check_one(change)
        except InputError as error:
            return EndedRun(error=str(error), bad_input=True)
        return None

    def _table(self, seeds: Sequence[int], outcomes: list[EndedRun]) -> pd.DataFrame:
        failures = (outcome for outcome in outcomes if outcome.error)
        self._first_failure = self._first_failure or next(failures, None)
        table = Grid({}, list(seeds)).table([outcome.summary for outcome in outcomes])
        return table.assign(error=pd.Series([outcome.error for outcome in outcomes], dtype="str"))


def stacked(column: str, tables: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """One table of them all, whose first column says which each row came from."""
    joined = pd.concat(tables, names=[column]).copy()  # the copy joins the columns
    return joined.reset_index(column).reset_index(drop=True)


def runs_in_words(runs: int, reused: int) -> str:
    return display.count(runs, "run") + (f", {reused:,} of them stored earlier." if reused else ".")


def write_answer(
    store: Store, name: str, about: Mapping[str, Any], table: pd.DataFrame, figure: "Figure"
) -> None:
    """NAME.parquet, NAME.png and, last, NAME.json. In that, a table is a list of rows."""

    def rows(table: pd.DataFrame) -> Any:
        return json.loads(table.to_json(None, orient="records"))

    image = BytesIO()
    figure.savefig(image, format="png")
    text = json.dumps({"format_version": FORMAT_VERSION, **about}, indent=2, default=rows)
    store.write(f"{name}.parquet", table.to_parquet())
    store.write(f"{name}.png", image.getvalue())
    store.write(f"{name}.json", f"{text}\n".encode())

"""What `empirical_game` returns, and the folder that it is kept in."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import tomli_w
from pydantic import TypeAdapter

from conflict_sched.errors import InputError, check_version
from conflict_sched.experiments.batch.display import as_html, as_text
from conflict_sched.experiments.batch.store import MARKER as STORE_MARKER
from conflict_sched.experiments.game import display as game_display
from conflict_sched.folders import check_output, whole_folder
from conflict_sched.game.empirical import export as empirical_export
from conflict_sched.game.empirical.findings import Findings
from conflict_sched.game.finite.nfg import write_nfg

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
MARKER, RUNS, PLOT, NFG = "game.json", "runs.parquet", "game.png", "game.nfg"
#: The folder inside a game's that keeps each run as it ends.
STORE = "stored"


def store_in(folder: str | Path, overwrite: bool) -> Path:
    """Where a game keeps its runs. Refuses a folder that `save` would, before any is spent."""
    folder = Path(folder)
    # A full disk may have let the store's folder be made, and nothing in it.
    if [entry.name for entry in folder.expanduser().glob("*")] != [STORE]:
        check_output(folder, *_marker(folder, overwrite))
    return folder / STORE


def _marker(folder: Path, overwrite: bool) -> tuple[str, bool]:
    """What shows that a folder is a game's, and whether it may be replaced."""
    started = f"{STORE}/{STORE_MARKER}"
    is_started, has_ended = ((folder.expanduser() / name).is_file() for name in (started, MARKER))
    return (started, True) if is_started and not has_ended else (MARKER, overwrite)


class EmpiricalGame:
    """An equilibrium over sizing rules, the optimum, and the simulations behind them."""

    def __init__(
        self,
        findings: Findings,
        runs: pd.DataFrame,
        scenario: dict[str, Any],
        workload: str,
        unit: str = "job",
    ) -> None:
        self._findings, self._workload, self._unit = findings, workload, unit
        #: Its `strategies`, `regret`, `regret_bound`, `price_of_anarchy` and `deviations`.
        self.equilibrium = findings.equilibrium
        #: The best profile found for everyone: its `sizing` and `mean_response_time`.
        self.optimum = findings.optimum
        #: The equilibrium at the best `toll` found, or None if none was looked for.
        self.tolled = findings.tolled
        #: A row for each scheduler in each simulation.
        self.runs = runs
        #: The scenario, with every default filled in.
        self.scenario = scenario

    @property
    def profiles(self) -> pd.DataFrame:
        """The table on the search's seeds, a row a profile, the best for everyone first."""
        rows, players = self._findings.profiles, self._findings.players
        names = [game_display.lineup(players, row.sizing) for row in rows]
        return pd.DataFrame(map(asdict, rows), index=pd.Index(names, name="profile"))

    @property
    def tolls(self) -> pd.DataFrame:
        """The equilibrium at each toll tried, on the search's seeds."""
        return pd.DataFrame(map(asdict, self._findings.tolls))

    def plot(self) -> "Figure":
        from conflict_sched.experiments.game.plot import plot

        return plot(self._findings, self._workload, self._unit)

    def write_nfg(self, path: str | Path) -> list[str]:
        """Export for Gambit the sizing rules whose profiles were all simulated, and return them."""
        players = self._findings.players
        chosen = empirical_export.whole_subgame(self._findings)
        if not chosen:
            raise InputError(
                "No two rules make a game that can be exported. That takes all "
                f"{players.count(2):,} of their profiles simulated (see max_profiles), and at most "
                f"{empirical_export.MAX_PAYOFFS:,} payoffs once each scheduler is listed apart."
            )
        rules = [players.strategies[a] for a in chosen]
        write_nfg(
            empirical_export.payoff_arrays(self._findings, chosen),
            path,
            title=f"Minus the cost in seconds a {self._unit}, for {len(rules)} of "
            f"{len(players.strategies)} sizing rules",
            players=players.schedulers,
            strategies=[rules] * len(players.schedulers),
        )
        return rules

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the findings, the runs, the plot and the export, whole or not at all."""
        about = {
            "format_version": FORMAT_VERSION,
            "workload": self._workload,
            "unit": self._unit,
            **asdict(self._findings),
            "scenario": self.scenario,
        }
        with whole_folder(Path(folder), *_marker(Path(folder), overwrite)) as fresh:
            (fresh / MARKER).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
            (fresh / "scenario.toml").write_text(tomli_w.dumps(self.scenario), encoding="utf-8")
            self.runs.to_parquet(fresh / RUNS)
            self.plot().savefig(fresh / PLOT)
            if empirical_export.whole_subgame(self._findings):
                self.write_nfg(fresh / NFG)

    @classmethod
    def load(cls, folder: str | Path) -> "EmpiricalGame":
        """Read a folder that `save` or `conflict-sched game --out` wrote."""
        folder = Path(folder).expanduser()
        if _marker(folder, False)[0] != MARKER:
            raise InputError(f"The game in {folder} has not ended. Run it again to resume.")
        try:
            about = json.loads((folder / MARKER).read_bytes())
            check_version(about["format_version"], FORMAT_VERSION, folder / MARKER)
            findings = TypeAdapter(Findings).validate_python(about)
            return cls(
                findings,
                pd.read_parquet(folder / RUNS),
                about["scenario"],
                about["workload"],
                about.get("unit", "job"),
            )
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{folder} does not hold a whole saved game. {cause}") from None

    def __repr__(self) -> str:
        return "\n\n".join(as_text(*section) for section in self._sections())

    def _repr_html_(self) -> str:
        return "".join(as_html(*section) for section in self._sections())

    def _sections(self) -> list[game_display.Section]:
        return game_display.sections(
            self._findings, self._workload, self.runs["run"].nunique(), self._unit
        )

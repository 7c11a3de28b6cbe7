"""One self-contained HTML page for the folder of a run, a comparison, a sweep or a game."""

from collections.abc import Callable
from functools import partial
from os.path import expanduser
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w
from pandas.api.types import is_any_real_numeric_dtype as is_numeric

from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.experiments.batch import store
from conflict_sched.experiments.batch.display import MAX_ROWS, count, key_titles, number
from conflict_sched.experiments.batch.statistics import RESPONSE_TIME, WORKFLOW_RESPONSE_TIME
from conflict_sched.experiments.compare import compare
from conflict_sched.experiments.compare.compare import Comparison
from conflict_sched.experiments.game import result as game_result
from conflict_sched.experiments.game.result import EmpiricalGame
from conflict_sched.experiments.report import page as html
from conflict_sched.experiments.report.gpus import gpu_fragments
from conflict_sched.experiments.report.page import Html
from conflict_sched.experiments.report.recorded import recorded_waits
from conflict_sched.experiments.report.workflows import slowest_workflows
from conflict_sched.experiments.sweep.sweep import Sweep
from conflict_sched.folders import write_file
from conflict_sched.result import display, titles
from conflict_sched.result.folder import MARKER
from conflict_sched.result.lead import is_doubtful
from conflict_sched.result.phases import phases_of
from conflict_sched.result.quantities import seconds
from conflict_sched.workload.description import import_lines

NAME = "report.html"
_SLOWEST = 8
_METRICS = {
    WORKFLOW_RESPONSE_TIME: "Mean response time of the workflows that finished.",
    RESPONSE_TIME: "Mean response time of the jobs that finished.",
    "p99_response_time": "The 99th percentile of response time.",
    "conflict_fraction": "Failed transactions for each successful one.",
}
Content = tuple[str, list[Html]]


def write_report(location: str, out: Path | None = None) -> Path:
    """Write the page, by default into the folder itself, and return its path."""
    is_address = "://" in location
    location, out = expanduser(location), out and out.expanduser()
    load, describe = (Sweep.load, _sweep) if is_address else _kind(Path(location))
    out = out or Path("" if is_address else location, NAME)
    out = out / NAME if out.is_dir() else out
    _check_replaceable(out)
    loaded = load(location)
    try:
        title, parts = describe(loaded)
        scenario = html.listing(tomli_w.dumps(loaded.scenario))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        # The files could be read, so it is their contents that are not what was saved.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{location} has a missing or malformed field ({cause}).") from error
    parts.append(html.section("Scenario", html.folded("Every key, with its value", scenario)))
    source = location if is_address else Path(location).resolve().name
    write_file(out, html.page(source, title, *parts).encode())
    return out


def _kind(folder: Path) -> tuple[Callable[[str], Any], Callable[[Any], Content]]:
    kinds: dict[str, Any] = {
        MARKER: (Result.load, _run),
        compare.MARKER: (Comparison.load, _comparison),
        store.MARKER: (Sweep.load, _sweep),
        game_result.MARKER: (EmpiricalGame.load, _game),
    }
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that --out wrote.")
    for marker, kind in kinds.items():
        if (folder / marker).is_file():
            return kind
    raise InputError(
        f"{folder} holds no run, comparison, sweep or game: it has none of {', '.join(kinds)}."
    )


def _check_replaceable(out: Path) -> None:
    opening = html.OPENING.encode()
    if out.is_file():
        with out.open("rb") as file:
            if file.read(len(opening)) in (opening, b""):
                return
    if out.exists():
        raise InputError(f"{out} exists and is not a report. Choose another --out.")


def _run(result: Result) -> Content:
    summary = result.summary
    # Read here, so that a damaged table stops the report rather than one of its figures.
    tables = dict(result.tables)
    tiles = {
        "Mean response time": seconds(summary["mean_response_time"]),
        "99th percentile": seconds(summary["p99_response_time"]),
        "Unfinished jobs": f"{summary['unfinished_jobs']:,} of {summary['jobs']:,}",
        "Conflicts": f"{summary['conflicts']:,}",
    }
    if "workflows" in summary:
        unfinished = f"{summary['unfinished_workflows']:,} of {summary['workflows']:,}"
        tiles = {
            "Mean workflow response": seconds(summary[WORKFLOW_RESPONSE_TIME]),
            "Unfinished workflows": unfinished,
        } | tiles
    if "mean_start_delay" in summary:
        tiles["Mean start delay"] = seconds(summary["mean_start_delay"])
    if (held := summary.get("utilisation_during_arrivals")) is not None:
        tiles["Held while jobs arrive"] = f"{held:.1%}"
    plots: dict[str, Any] = {
        "The sizes chosen, and response time over the longest task.": result.plot_sizes,
        "The share of the cell that containers hold.": result.plot_utilisation,
    }
    if summary["conflicts"]:
        plots["Claims lost to the rival that last claimed on the machine."] = (
            result.plot_attribution
        )
    if len(tables["containers"]):
        plots["The machines with the most conflicts, then containers."] = result.plot_timeline
    lead = display.lead_html(result)
    parts = [
        *([html.notice(Html(lead), is_doubtful(result))] if lead else []),
        html.tiles(tiles),
        html.section("Summary", Html(display.headline_html(result))),
        *recorded_waits(result),
        *gpu_fragments(result),
        html.section("Figures", html.figures(plots)),
        *slowest_workflows(result, _SLOWEST),
        *_slowest(result),
    ]
    if lines := import_lines(summary["workload_report"]):
        parts.append(html.section("How the workload was read", html.listing("\n".join(lines))))
    if len(schedulers := display.by_scheduler(result)) > 1:
        parts.append(html.section("Schedulers", _long_table(schedulers, "scheduler")))
    return f"A run on {titles.title([result])}", parts


def _slowest(result: Result) -> list[Html]:
    """Long jobs are not slow for being long, so these are ranked by the time that they lost."""
    jobs = result.jobs[result.jobs["measured"]]
    lost = (jobs["response_time"] - jobs["longest_task"]).dropna().nlargest(_SLOWEST)
    rows = []
    slowest = jobs.loc[lost.index]
    for (_, job), times in zip(slowest.iterrows(), phases_of(result, slowest), strict=True):
        counts = {name: f"{job[name]:,}" for name in ("tasks", "containers")}
        spent = {"response": job["response_time"], "longest task": job["longest_task"], **times}
        rows.append({"job": job["job_id"]} | counts | {n: number(s) for n, s in spent.items()})
    text = (
        "The jobs that took longest beyond their longest task, and where their seconds went. "
        "conflict-sched explain FOLDER JOB also shows why a job got its size."
    )
    parts = [html.words(text), html.table(pd.DataFrame(rows).fillna(number(0.0)))]
    return [html.section("The slowest jobs", *parts)] if rows else []


def _comparison(comparison: Comparison) -> Content:
    own = {comparison.metric: _METRICS.get(comparison.metric, "The figure compared by.")}
    plots = {
        caption: partial(comparison.plot, metric)
        for metric, caption in (own | _METRICS).items()
        if metric in own or _varies(comparison.results, metric)
    }
    return f"A comparison of {key_titles(comparison.varied, ' and ')}", [
        html.section("Results", Html(comparison._repr_html_())),
        html.section("Figures", html.figures(plots)),
    ]


def _sweep(sweep: Sweep) -> Content:
    results, keys, failed = sweep.results, sweep.varied, sweep.failed
    plots: dict[str, Any] = {}
    for metric, caption in _METRICS.items():
        if keys and (_varies(results, metric) or (metric == sweep.metric and metric in results)):
            x = next((key for key in keys if is_numeric(results[key])), keys[0])
            is_time = metric.endswith("_time")
            log = "x" * _is_wide(results[x]) + "y" * (is_time and _is_wide(results[metric]))
            plots[caption] = partial(sweep.plot, metric, x, log)
            if len(keys) > 1:
                plots[f"{caption[:-1]}, as a heat map."] = partial(sweep.heat_map, metric)
    table = [Html(sweep._repr_html_())]
    if len(failed) < len(results) and len(means := sweep.means()) > MAX_ROWS:
        table.append(_long_table(means, "grid point"))
    parts = [html.section("Results", *table)]
    if plots:
        parts.append(html.section("Figures", html.figures(plots)))
    if len(failed):
        parts.append(html.section("Failed runs", _long_table(failed, "run", of_words=True)))
    return f"A sweep over {key_titles(keys, ' and ') or 'seeds'}", parts


def _game(game: EmpiricalGame) -> Content:
    equilibrium, profiles = game.equilibrium, game.profiles
    name = "equilibrium" if equilibrium.established else "least regret"
    tiles = {
        f"Mean response, {name}": seconds(equilibrium.mean_response_time.mean),
        "Mean response, optimum": seconds(game.optimum.mean_response_time.mean),
        "Price of anarchy": number(equilibrium.price_of_anarchy.mean)
        if equilibrium.established
        else "not established",
        "Regret, at most (95%)": seconds(equilibrium.regret_bound),
    }
    regrets = zip(profiles["regret"], profiles["explored"], strict=True)
    searched = {
        "profile": list(profiles.index),
        "mean response time (s)": list(map(number, profiles["mean_response_time"])),
        "unfinished jobs": [f"{jobs:,.4g}" for jobs in profiles["unfinished_jobs"]],
        "regret (s per job)": [("" if known else "≥ ") + number(r) for r, known in regrets],
    }
    caption = "Each profile's cost to everyone, and what one scheduler gains by switching alone."
    return "The sizing game", [
        html.tiles(tiles),
        html.section("Results", Html(game._repr_html_())),
        html.section("Figures", html.figures({caption: game.plot})),
        html.section(
            "Profiles",
            html.words("On the search's seeds, the best for everyone first."),
            _long_table(pd.DataFrame(searched), "profile"),
        ),
    ]


def _long_table(rows: pd.DataFrame, noun: str, of_words: bool = False) -> Html:
    table = html.table(rows, of_words)
    return table if len(rows) <= 20 else html.folded(f"All {count(len(rows), noun)}", table)


def _varies(results: pd.DataFrame, metric: str) -> bool:
    return metric in results and results[metric].nunique() > 1


def _is_wide(values: pd.Series) -> bool:
    """Whether a logarithmic axis would show these values better."""
    return bool(is_numeric(values) and 0 < 20 * values.min() < values.max())

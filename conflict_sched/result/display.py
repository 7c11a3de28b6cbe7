"""A run's summary as people read it, in a terminal or a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from conflict_sched.escaping import html_table, html_text
from conflict_sched.result.fit import is_pending
from conflict_sched.result.lead import by_partition, lead
from conflict_sched.result.quantities import count, number, seconds
from conflict_sched.result.record import STATUSES, Record
from conflict_sched.result.titles import policies
from conflict_sched.workload.description import change_lines

_MOST_SCHEDULERS, _MOST_REASONS = 16, 3
_CELLS = {
    "workload": " (the workload's own)",
    "inferred": " (inferred from the log)",
    "invented": " (invented)",
}


def headline(result: Record) -> Iterator[tuple[str, str]]:
    """Labels and figures. Whatever a policy or an architecture adds comes last, by its own name."""
    left, scenario = dict(result.summary), result.scenario
    take = left.pop
    yield (
        "Workload",
        f"{take('workload')}: {count(take('jobs'), 'job')}, {count(take('tasks'), 'task')}",
    )
    report = take("workload_report")
    if ignored := report.get("notes", {}).get("columns ignored"):
        yield "", f"columns ignored: {ignored}"
    if unseen := report.get("notes", {}).get("schedulers that bound no pod"):
        yield "", f"schedulers that bound no pod in the dump: {unseen}"
    for line in change_lines(report):
        yield "", line
    yield (
        "Cell",
        f"{count(take('machines'), 'machine')}{_CELLS.get(take('cell', ''), '')}, "
        f"{count(len(take('schedulers')), 'scheduler')}, "
        f"{scenario['commit']['architecture']}, {scenario['run']['engine']} engine",
    )
    yield "Policies", policies(result)
    ended = {status: take(f"{status}_jobs") for status in STATUSES[1:]}
    finished, unfinished = take("finished_jobs"), take("unfinished_jobs")
    yield "Jobs", f"{finished:,} finished, {unfinished:,} unfinished{_parts(ended)}"
    pending = take("pending_jobs", 0)
    if unfinished > pending:
        others = result.jobs[~is_pending(result.jobs)] if pending else result.jobs
        yield from (("", reason) for reason in _reasons(others))
    if pending:
        yield "Pending", f"{count(pending, 'job')} left without room"
        yield from (("", reason) for reason in _reasons(result.jobs[is_pending(result.jobs)]))
    if outranking := take("jobs_outranking_neighbours", 0):
        jobs = count(outranking, "job")
        yield "Not modelled", f"eviction for anti-affinity or spread, which might help {jobs}"
    if take("workflows", None) is not None:
        counts = (f"{take(f'{n}_workflows'):,} {n}" for n in ("finished", "unfinished"))
        yield "Workflows", ", ".join(counts)
        ranks = ("mean", "p50", "p90", "p99")
        times = (f"{n} {seconds(take(f'{n}_workflow_response_time'))}" for n in ranks)
        yield "Workflow response", ", ".join(times)
        yield "Workflow stretch", f"mean {number(take('mean_workflow_stretch'))}"
    times = (f"{n} {seconds(take(f'{n}_response_time'))}" for n in ("mean", "p50", "p90", "p99"))
    yield "Response time", ", ".join(times)
    if "mean_start_delay" in left:  # which the first release's runs lack
        times = (f"{n} {seconds(take(f'{n}_start_delay'))}" for n in ("mean", "p50", "p90", "p99"))
        yield "Start delay", ", ".join(times)
        yield "Bounded slowdown", f"mean {number(take('mean_bounded_slowdown'))}"
    yield "Wait for a decision", f"mean {seconds(take('mean_wait'))}"
    yield "Containers per job", f"mean {number(take('mean_containers'))}"
    fruitless = {"found no room": take("fruitless_attempts", 0)}
    yield "Attempts", f"{take('attempts'):,}{_parts(fruitless)}"
    yield "Conflicts", f"{count(take('conflicts'), 'claim')}{_parts(take('conflicts_by_cause'))}"
    yield "Conflict fraction", number(take("conflict_fraction"))
    used = ", ".join(f"{n} {share:.1%}" for n, share in take("utilisation_by_resource").items())
    busy, held = take("busyness_during_arrivals", None), take("utilisation_during_arrivals", None)
    if busy is not None:
        first = next(iter(result.summary["utilisation_by_resource"]))
        yield "While jobs arrive", f"busyness {busy:.1%}, utilisation of {first} {held or 0:.1%}"
    yield "Over the whole run", f"{seconds(take('span'))}, busyness {take('busyness'):.1%}"
    yield "", f"utilisation of {used}; held but idle {take('held_idle'):.1%}"
    if (fragments := take("gpu_fragmentation", None)) is not None:
        yield "", f"{fragments:.1%} of GPUs were fragments, of no use to a typical job"
    for name in ("format_version", "version", "fit", "utilisation"):
        take(name, None)
    for name, value in left.items():
        is_time = name.endswith(("_time", "_overrun", "_lag", "lost_work", "_charge", "cutoff"))
        yield name.replace("_", " ").capitalize(), (seconds if is_time else number)(value)


def _reasons(jobs: pd.DataFrame) -> Iterator[str]:
    """The commonest causes of unfinished jobs. Runs that were saved without them give none."""
    if "status_reason" in jobs:
        groups = jobs[jobs["measured"]].groupby("status_reason")["job_id"].agg(["size", "first"])
        groups = groups.sort_values("size", ascending=False, kind="stable")
        for reason, size, first in groups.head(_MOST_REASONS).itertuples():
            others = f" and {size - 1:,} more" if size > 1 else ""
            yield f"job {first}{others}: {reason}"
        if len(groups) > _MOST_REASONS:
            yield "The column status_reason of the jobs table has the rest."


def by_scheduler(result: Record) -> pd.DataFrame:
    rows = [
        {
            "Scheduler": name,
            "Jobs": f"{own['jobs']:,}",
            "Unfinished": f"{own['unfinished_jobs']:,}",
            "Response": seconds(own["mean_response_time"]),
            "Wait": seconds(own["mean_wait"]),
            "Conflicts": f"{own['conflicts']:,}",
            "Busyness": f"{own.get('busyness_during_arrivals') or own['busyness']:.1%}",
        }
        for name, own in result.summary["schedulers"].items()
    ]
    return pd.DataFrame(rows)


def summary_tables(result: Record) -> Iterator[Table]:
    if rows := list(lead(result)):
        partitions = by_partition(result)
        yield _facts([*rows, ("", "")] if partitions.empty else rows)
        if len(partitions):
            yield _figures(partitions)
    yield _facts(headline(result))
    schedulers = by_scheduler(result)
    if 1 < len(schedulers) <= _MOST_SCHEDULERS:
        yield _figures(schedulers)


def _facts(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table(show_header=False, box=None)
    table.add_column(style="bold", no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _figures(rows: pd.DataFrame) -> Table:
    table = Table(*rows.columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    table.columns[0].overflow = "fold"  # names often differ only in their ends
    for column in table.columns[1:]:
        column.justify = "right"
    for cells in rows.itertuples(index=False):
        table.add_row(*map(Text, cells))
    return table


def lead_html(result: Record) -> str:
    """Empty if the cell is not invented and no start was recorded."""
    rows, partitions = list(lead(result)), by_partition(result)
    html = _facts_html(rows) if rows else ""
    if len(partitions):
        html += html_table(partitions, classes="numbers")
    return html


def headline_html(result: Record) -> str:
    return _facts_html(headline(result))


def _facts_html(rows: Iterable[tuple[str, str]]) -> str:
    left = 'style="text-align: left"'  # Jupyter sets every cell to the right
    cells = "".join(
        f"<tr><th {left}>{html_text(label)}</th><td {left}>{html_text(value)}</td></tr>"
        for label, value in rows
    )
    return f'<table class="facts">{cells}</table>'


def summary_html(result: Record) -> str:
    html, schedulers = lead_html(result) + headline_html(result), by_scheduler(result)
    if len(schedulers) > 1:
        html += html_table(schedulers, max_rows=_MOST_SCHEDULERS)
    # The classes keep Jupyter from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def differences(results: Sequence[Record]) -> list[str]:
    """A name for each run, from the scenario's keys on which the runs differ."""
    settings = [dict(_dotted(result.scenario)) for result in results]
    for own, result in zip(settings, results, strict=True):
        own["workload.format"] = result.summary["workload"]
        own.pop("workload.path", None)
    keys = dict.fromkeys(key for own in settings for key in own)
    telling = [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]

    def word(key: str, value: Any) -> str:
        if isinstance(value, str) and ".each." not in key:
            return value
        return f"{key.removeprefix('schedulers.').removeprefix('each.')} = {value}"

    names = [", ".join(word(key, own[key]) for key in telling if key in own) for own in settings]
    return [name or f"run {place}" for place, name in enumerate(names, 1)]


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parts(counts: dict[str, int]) -> str:
    parts = [f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n]
    return f" ({', '.join(parts)})" if parts else ""

"""What a reader must know before any figure of a run: an invented cell, and the fit to the log.

Nothing tells a replay from a what-if, so the words say how the run differs and blame nothing.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from conflict_sched.cluster.machines import INVENTED
from conflict_sched.errors import printable
from conflict_sched.result.fit import GOOD, LOAD_CHANGED, POOR, Fit, faults, fit_of
from conflict_sched.result.quantities import count, seconds
from conflict_sched.result.record import Record

_VERDICTS = {GOOD: "good fit", POOR: "poor fit", LOAD_CHANGED: "fit not judged"}
_LONGEST_NAME = 40


def lead(record: Record) -> Iterator[tuple[str, str]]:
    """Labels and sentences. A blank label continues the one before."""
    if record.summary.get("cell") == INVENTED:
        yield (
            "Invented cell",
            "Neither the workload nor the scenario describes the machines, so these figures are "
            "of no real cell. Set cluster.machines_file, or cluster.machines, cpu and memory.",
        )
    if fit := fit_of(record):
        first, *others = _sentences(fit)
        yield _VERDICTS[fit["verdict"]].capitalize(), first
        yield from (("", sentence) for sentence in others)


def is_doubtful(record: Record) -> bool:
    return record.summary.get("cell") == INVENTED or (fit_of(record) or {}).get("verdict") == POOR


def brief_lead(summary: Mapping[str, Any]) -> str:
    """A few words to begin one line with, such as "invented cell; poor fit to the log; "."""
    words = "invented cell; " if summary.get("cell") == INVENTED else ""
    if "fit" in summary:
        verdict = summary["fit"]["verdict"]
        words += _VERDICTS[verdict] + ("; " if verdict == LOAD_CHANGED else " to the log; ")
    return words


def by_partition(record: Record) -> pd.DataFrame:
    """The fit of each partition that the summary holds. A lone partition's is the whole run's."""
    partitions = (fit_of(record) or {}).get("partitions", {})
    rows = [
        {
            "Partition": _name(name),
            "Fit": fit["verdict"],
            "Jobs": f"{fit['jobs']:,}",
            "Unstarted": f"{fit['never_started']:,}",
            "Recorded": seconds(fit["recorded_mean_wait"]),
            "Simulated": seconds(fit["simulated_mean_wait"]),
            "Start error": seconds(fit["mean_start_error"]),
        }
        for name, fit in partitions.items()
    ]
    return pd.DataFrame(rows if len(rows) > 1 else [])


def _sentences(fit: Fit) -> Iterator[str]:
    if fit["verdict"] == LOAD_CHANGED:
        yield "The jobs were sampled or their load scaled, so the recorded waits do not apply."
        return
    if never := fit["never_started"]:
        jobs = count(fit["jobs"], "job")
        yield f"{never:,} of the {jobs} that ran in the log never started here."
    if never < fit["jobs"]:
        yield from _waits(fit, "the other " if never else "")
    if fit.get("recorded_pending") or fit.get("simulated_pending"):
        yield (
            f"Pending at the end: {fit['recorded_pending']:,} in the log, and "
            f"{fit['simulated_pending']:,} here."
        )
    if fit["verdict"] == POOR:
        yield (
            "If this run is meant to be the system that wrote the log, check its machines and "
            "its queue before you rely on it. In a what-if, a difference is to be expected."
        )
    if (partitions := fit.get("partition_count", 1)) > 1:
        shown = len(fit["partitions"])
        which = f"the {shown} where jobs waited most" if shown < partitions else "each"
        yield (
            f"The fit is poor in {fit['poor_partitions']:,} of {partitions:,} partitions. "
            f"The mean waits of {which}:"
        )


def _waits(fit: Fit, which: str) -> Iterator[str]:
    error = "" if fit["relative_error"] is None else f" ({fit['relative_error']:+,.1%})"
    yield (
        f"Jobs waited {seconds(fit['recorded_mean_wait'])} on average in the log, and "
        f"{seconds(fit['simulated_mean_wait'])} here{error}, over "
        f"{which}{count(fit['jobs'] - fit['never_started'], 'job')}."
    )
    found = faults(fit)
    cancel = found["starts"] and not found["mean_wait"]
    yield (
        f"Starts differ by {seconds(fit['mean_start_error'])} on average, and by at most "
        f"{seconds(fit['p90_start_error'])} for 90% of jobs."
        + (" The means agree, but other jobs do the waiting." if cancel else "")
    )


def _name(name: str) -> str:
    """On one line, so that a name from a log cannot pass for another row."""
    name = printable(" ".join(name.split()))
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"

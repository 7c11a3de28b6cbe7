"""Scenario keys and figures of the summary in words, for headings and axes."""

import re
from collections.abc import Iterable
from functools import cache

from conflict_sched.result.metrics import OF_ALL
from conflict_sched.scenario.loading import keys

#: A key is by default its last part, after the words that its table has here.
_TABLES = {
    "ranking": "ranking",
    "quota": "quota",
    "predictor": "predictor",
    "pods": "pod",
    "probes": "probe",
    "live": "live",
    "slurm": "Slurm's",
}
_KEYS = {
    "workload.path": "workload file",
    "workload.format": "workload format",
    "workload.seed": "workload seed",
    "workload.priority": "column of priorities",
    "workload.machines": "generated machines",
    "workload.hours": "hours of arrivals",
    "workload.where": "jobs kept",
    "workload.start": "start of the window",
    "workload.end": "end of the window",
    "workload.sample": "share of the jobs",
    "workload.warmup": "warm-up",
    "cluster.cpu": "CPU per machine",
    "cluster.memory": "memory per machine",
    "cluster.resources": "resources per machine",
    "cluster.share": "share of the machines",
    "cluster.background": "background load",
    "failures.trace": "recorded failures",
    "failures.rate": "failures per machine per day",
    "schedulers.count": "schedulers",
    "schedulers.job_time": "decision time per job",
    "schedulers.container_time": "decision time per container",
    "schedulers.refresh": "refresh interval",
    "schedulers.batch": "batch size",
    "schedulers.partition": "partition weight",
    "schedulers.half_life": "half-life of usage",
    "commit.detect": "conflict detection",
    "commit.accept": "claims accepted",
    "commit.service_time": "commit time",
    "commit.lag": "commit lag",
    "commit.candidates": "candidates per claim",
    "commit.preempt": "preemption",
    "jobs.tasks": "task assignment",
    "jobs.startup": "startup time",
    "jobs.patience": "patience (attempts)",
    "ranking.top": "top machines drawn from",
    "probes.ratio": "probes per task",
    "probes.cutoff": "cutoff for long jobs",
    "probes.reserved": "reserved for short jobs",
}
#: Times whose descriptions do not say that they are.
_SECONDS = ("commit.duplicate_after", "probes.cutoff", "quota.period", "schedulers.half_life")
_NOT_SECONDS = ("commit.price", "live.speed", "ranking.links")


def key_title(key: str) -> str:
    """Such as "commit lag (s)" for `commit.lag`."""
    if own := re.fullmatch(r"schedulers\.each\.([^.]+)\.(.+)", key):
        words, unit = _words(f"schedulers.{own[2]}")
        return f"{words} of {own[1]}{unit}"
    if own := re.fullmatch(r"quota\.owners\.(.+)\.(\w+)", key):
        return f"{own[2].replace('_', ' ')} of {own[1]}"
    return "".join(_words(key))


def key_titles(varied: Iterable[str], between: str = ", ") -> str:
    return between.join(map(key_title, varied))


def metric_title(metric: str) -> str:
    name = metric.rpartition(".")[2].removesuffix(OF_ALL)
    times = ("_time", "_wait", "_delay", "_charge", "_start_error")
    is_seconds = name.endswith(times) or name == "span"
    is_count = name in ("attempts", "conflicts", "missed_deadlines") or name.endswith(
        ("_jobs", "_workflows")
    )
    if metric.startswith("schedulers."):
        metric = f"{name} of {metric.removeprefix('schedulers.').rpartition('.')[0]}"
    return metric.replace("_", " ") + (" (s)" if is_seconds else " per run" if is_count else "")


def _words(key: str) -> tuple[str, str]:
    """The key in words, and its unit."""
    table, _, name = key.partition(".")
    name = (name or table).removeprefix("parameters.")
    usual = " ".join([_TABLES.get(table, ""), *re.split(r"[._]", name)]).strip()
    return _KEYS.get(key, usual), " (s)" if key in _in_seconds() else ""


@cache
def _in_seconds() -> set[str]:
    said = {key for key, field in keys() if "seconds" in (field.description or "").lower()}
    return (said | set(_SECONDS)) - set(_NOT_SECONDS)

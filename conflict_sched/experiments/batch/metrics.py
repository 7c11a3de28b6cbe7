"""Figures that are worked out from a run's tables, in the process that ran it."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.result.metrics import OF_ALL, PERCENTILE, parse_metric
from conflict_sched.scenario.custom import Custom

#: Built-in names, `module:function` names or functions: one, a list, or a dict that names them.
MetricsGiven = Mapping[str, Any] | Iterable[Any] | str | None
Metrics = dict[str, str | Custom]


def read_metrics(given: MetricsGiven) -> Metrics:
    if isinstance(given, Mapping):
        return {str(name): _metric(one) for name, one in given.items()}
    listed = [given] if isinstance(given, str) or callable(given) else given or []
    metrics = list(map(_metric, listed))
    named = {"_".join(str(one).rpartition(":")[2].split()): one for one in metrics}
    if len(named) < len(metrics):
        raise InputError('Two metrics have one name. Name them in a dict: {"name": function}.')
    return named


def _metric(given: Any) -> str | Custom:
    if isinstance(given, str) and ":" not in given:
        parse_metric(given)
        return given
    custom = Custom(given) if isinstance(given, str) else Custom.around(given)
    if not callable(custom.load()):
        raise InputError(f"A metric is a name, or a function of a Result, and not {given!r}.")
    return custom


def including(figure: Any, metrics: Metrics) -> tuple[str, Metrics]:
    """The column of a figure that a search goes by, and `metrics` with any that it needs.

    The figure is the summary's, one of `metrics`, or anything that they could hold. A group of a
    built-in metric follows a dot, as in its column. A percentile of jobs is one of them all.
    """
    if callable(figure) or ":" in str(figure):
        own = read_metrics(figure)
        return next(iter(own)), metrics | own
    name, dot, group = str(figure).partition(".")
    if name in metrics:
        return str(figure), metrics
    base, by, column = name.partition("_by_")
    name = base + OF_ALL + by + column if PERCENTILE.fullmatch(base) else name
    try:
        return name + dot + group, metrics | read_metrics(name)
    except InputError:  # only a run can tell which figures its summary has
        return str(figure), metrics


def identify(metrics: Metrics) -> list[tuple[str, str]]:
    return [(name, one if isinstance(one, str) else one.version) for name, one in metrics.items()]


def measure(result: Result, metrics: Metrics) -> tuple[dict[str, Any], list[str]]:
    """The figures of those that work, and a sentence for each that does not."""
    figures, faults = {}, []
    for name, metric in metrics.items():
        try:
            if name in (*result.summary, "seed", "error"):
                raise ValueError("the summary has a figure of that name")
            if isinstance(metric, str):
                figures[name] = result.metric(metric)
            else:
                with metric.importing():
                    figures[name] = _numbers(metric.load()(result))
        except Exception as error:
            sizing = result.scenario["schedulers"]["sizing"]
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
            faults.append(f"The metric {name} failed under {sizing} ({cause}).")
    return figures, faults


def _numbers(value: Any) -> Any:
    if hasattr(value, "items"):  # a dict or a Series, with a number for each group
        return {str(group): _numbers(inner) for group, inner in value.items()}
    if not isinstance(value, Real | np.bool_):
        raise TypeError(f"it returned {value!r:.60}, not a number")
    return float(value)


def columns_of(metrics: Metrics, columns: Iterable[str]) -> list[str]:
    """Those of a table's columns that the metrics made. A grouped one has "name.group"."""
    prefixes = tuple(f"{name}." for name in metrics)
    return [name for name in columns if name in metrics or name.startswith(prefixes)]

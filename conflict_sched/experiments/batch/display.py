"""Tables of means as text and as HTML."""

import math

import pandas as pd

from conflict_sched.cluster.machines import INVENTED
from conflict_sched.errors import printable
from conflict_sched.escaping import html_table, html_text
from conflict_sched.experiments.batch.words import key_title as key_title
from conflict_sched.experiments.batch.words import key_titles as key_titles
from conflict_sched.experiments.batch.words import metric_title as metric_title
from conflict_sched.experiments.batch.workload_axis import WORKLOAD, WORKLOAD_NAME
from conflict_sched.result.fit import GOOD, LOAD_CHANGED, POOR

MAX_ROWS = 100
# Most runs of a batch are what-ifs, so a poor fit is worded as a difference.
_FITS = {
    GOOD: "fit the log's",
    POOR: "differ from the log's",
    LOAD_CHANGED: "are under another load than the log's",
}


class Bold(str):
    """A cell that is marked as the best."""


class Heading(str):
    """The first cell of a row that holds nothing else, and names the rows below it."""


def value_label(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def workloads(results: pd.DataFrame) -> str:
    column = WORKLOAD_NAME if WORKLOAD_NAME in results else WORKLOAD
    names = list(results[column].dropna().unique()) if column in results else []
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    if "workload_changes" not in results:
        return listed
    # Changes that differ between the runs are among the varied keys, which are shown anyway.
    kept = results.loc[results[column].notna(), "workload_changes"].fillna("").unique()
    return f"{listed}, {kept[0]}" if len(kept) == 1 and kept[0] else listed


def lead(results: pd.DataFrame) -> str:
    """A line for all the runs on invented cells, and one on their fit to the log, where due."""
    lines, runs = "", count(len(results), "run")
    if "cell" in results and (invented := (results["cell"] == INVENTED).sum()):
        lines += f"The cell is invented in {invented:,} of {runs}.\n"
    if "fit.verdict" in results:
        verdicts = results["fit.verdict"].value_counts()
        parts = [f"{words} in {verdicts[v]:,}" for v, words in _FITS.items() if v in verdicts]
        lines += f"Of {runs}, the waits {', and '.join(parts)}.\n"
    return lines


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float, sign: str = "") -> str:
    """Three digits, and never fewer than the whole part."""
    return "n/a" if math.isnan(value) else f"{value:{sign},.{_decimals(abs(value), 3)}f}"


def with_margin(mean: float, high: float, sign: str = "") -> str:
    if math.isnan(high):
        return number(mean, sign)
    margin = high - mean
    decimals = _decimals(max(abs(mean), margin), 3)
    # A small margin gets a digit of its own, so that it does not read as none at all.
    if margin > 1e-9 * abs(mean):
        decimals = max(decimals, _decimals(margin, 1))
    return f"{mean:{sign},.{decimals}f} ± {margin:,.{decimals}f}"


def with_ends(mean: float, low: float, high: float, sign: str = "") -> str:
    """For an interval that reaches farther on one side."""
    middle, start, end = (number(one, sign) for one in (mean, low, high))
    return middle if start == end else f"{middle} ({start} to {end})"


def percent(change: float) -> str:
    return "n/a" if math.isnan(change) else f"{change:+,.1%}"


def aligned(means: pd.Series, highs: pd.Series, sign: str = "", most: int = 6) -> list[str]:
    """Means with their margins, all to as many decimals as the smallest needs, up to `most`."""
    sizes = means.abs()[means != 0]
    decimals = min(most, _decimals(sizes.min(), 3), _decimals(sizes.max(), 3) + 2)

    def cell(mean: float, margin: float) -> str:
        text = "n/a" if math.isnan(mean) else f"{mean:{sign},.{decimals}f}"
        # A small margin is rounded up, so that it does not read as none at all.
        if margin > 1e-9 * abs(mean):
            margin = max(margin, 10**-decimals)
        return text if math.isnan(margin) else f"{text} ± {margin:,.{decimals}f}"

    return list(map(cell, means, highs - means))


def _decimals(size: float, digits: int) -> int:
    return min(6, max(0, digits - 1 - math.floor(math.log10(size)))) if 0 < size < math.inf else 0


def estimates(means: pd.DataFrame) -> list[str]:
    return list(map(with_margin, means["mean"], means["high"]))


def unfinished(means: pd.DataFrame) -> list[str]:
    """Workflows if the means are theirs, and otherwise jobs."""
    counts = means.get("unfinished_workflows", means["unfinished_jobs"])
    return [f"{n:,.0f}" if n.is_integer() else number(n) for n in counts]


def as_text(caption: str, table: pd.DataFrame) -> str:
    if table.empty:
        return printable(caption)
    widths = [len(str(name)) + 1 for name in table]
    rows = _marked(table).to_string(index=False, max_rows=MAX_ROWS, col_space=widths)
    return printable(f"{caption}\n\n{rows}")


def as_html(caption: str, table: pd.DataFrame) -> str:
    body = "" if table.empty else html_table(_marked(table), max_rows=MAX_ROWS)
    words = html_text(caption).replace("\n", "<br>")
    # The classes keep Jupyter from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{words}</p>{body}</div>'


def _marked(table: pd.DataFrame) -> pd.DataFrame:
    """Where there is no bold type, the best has a star before it and a heading a colon after it."""

    def mark(cell: object) -> object:
        if isinstance(cell, Bold):
            return f"* {cell}"
        return f"{cell}:" if isinstance(cell, Heading) else cell

    return table.map(mark)

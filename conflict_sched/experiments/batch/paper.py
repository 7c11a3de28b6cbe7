"""Tables for a paper, as LaTeX and Markdown. Users' names stay text in both."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.escaping import latex_text, markdown_text, one_line
from conflict_sched.folders import write_file
from conflict_sched.experiments.batch import display

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = (".pdf", ".png", ".svg")


class Tabulated:
    """A table with a caption, in each of the forms that people read it in."""

    def _caption(self) -> str:
        raise NotImplementedError

    def _lead(self) -> str:
        """Lines that a reader should see before the caption."""
        return ""

    def _shown(self) -> pd.DataFrame:
        raise NotImplementedError

    def _for_paper(self) -> pd.DataFrame:
        return self._shown()

    def plot(self) -> "Figure":
        raise NotImplementedError

    def __repr__(self) -> str:
        return display.as_text(self._lead() + self._caption(), self._shown())

    def _repr_html_(self) -> str:
        return display.as_html(self._lead() + self._caption(), self._shown())

    def to_latex(self) -> str:
        """A `tabular` with the intervals, to put in a `table`. It needs the booktabs package."""
        head, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in self._cells())
        columns = "l" + "r" * (len(self._for_paper().columns) - 1)
        lines = [f"% {one_line(line)}" for line in self._caption().splitlines()]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def to_markdown(self) -> str:
        """The caption, and a table with the intervals."""
        head, *rows = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in self._cells())
        rule = "|---" + "|--:" * (len(self._for_paper().columns) - 1) + "|"
        return "\n".join([markdown_text(self._caption()), "", head, rule, *rows, ""])

    def _cells(self) -> list[list[str]]:
        table = self._for_paper()
        return [list(table.columns), *table.astype(str).to_numpy().tolist()]


def check_export(file: Path) -> None:
    if file.suffix.lower() not in (".tex", ".md", *_FIGURES):
        raise InputError(f"{file} should end in .tex or .md for a table, or .pdf for a figure.")
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: its folder does not exist.")


def export(subject: Tabulated, file: Path) -> None:
    """Write the table, or the figure at the width of a column, as the file's name asks."""
    from conflict_sched.plotting import for_paper, save

    suffix = file.suffix.lower()
    if suffix in _FIGURES:
        save(for_paper(subject.plot(), maths=False), file)
    else:
        text = subject.to_latex() if suffix == ".tex" else subject.to_markdown()
        write_file(file, text.encode())

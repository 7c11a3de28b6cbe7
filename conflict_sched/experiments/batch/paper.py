"""Tables for a paper, as LaTeX and Markdown. Users' names stay text in both."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.escaping import latex_text, markdown_text, one_line
from conflict_sched.experiments.batch import display
from conflict_sched.folders import write_file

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

    def _label_columns(self) -> int:
        """How many columns, from the left, name a row."""
        return 1

    def _span(self) -> str:
        """What the headings of the other columns are values of, if they are."""
        return ""

    def __repr__(self) -> str:
        return display.as_text(self._lead() + self._caption(), self._spelt_out(self._shown()))

    def _repr_html_(self) -> str:
        return display.as_html(self._lead() + self._caption(), self._spelt_out(self._shown()))

    def to_latex(self) -> str:
        """A `tabular` with the intervals, to put in a `table`. It needs the booktabs package."""
        head, *rows = _cells(self._for_paper())
        labels, width = self._label_columns(), len(head)
        lines = [f"% {one_line(line)}" for line in self._caption().splitlines()]
        lines += [rf"\begin{{tabular}}{{{'l' * labels}{'r' * (width - labels)}}}", r"\toprule"]
        if span := latex_text(self._span()):
            lines.append("& " * labels + rf"\multicolumn{{{width - labels}}}{{c}}{{{span}}} \\")
            lines.append(rf"\cmidrule(l){{{labels + 1}-{width}}}")
        lines.append(_latex_row(head))
        for position, row in enumerate(rows):
            if position == 0 or isinstance(row[0], display.Heading):
                lines.append(r"\midrule")
            lines.append(_latex_row(row))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def to_markdown(self) -> str:
        """The caption, and a table with the intervals."""
        cells, labels = _cells(self._spelt_out(self._for_paper())), self._label_columns()
        head, *rows = ("| " + " | ".join(map(_markdown_cell, row)) + " |" for row in cells)
        rule = "|---" * labels + "|--:" * (len(cells[0]) - labels) + "|"
        return "\n".join([markdown_text(self._caption()), "", head, rule, *rows, ""])

    def export(self, *files: str | Path) -> None:
        """Write the table as .tex or .md, or the figure for a paper as .pdf, .png or .svg."""
        for file in map(Path, files):
            check_export(file)
        for file in map(Path, files):
            if (suffix := file.suffix.lower()) in _FIGURES:
                from conflict_sched.plotting import for_paper, save

                save(for_paper(self.plot(), maths=False), file)
            else:
                text = self.to_latex() if suffix == ".tex" else self.to_markdown()
                write_file(file, text.encode())

    def _spelt_out(self, table: pd.DataFrame) -> pd.DataFrame:
        """For forms that have one row of headings, the first value says what all are values of."""
        if not self._span():
            return table
        head = list(table.columns)
        head[self._label_columns()] = f"{self._span()} = {head[self._label_columns()]}"
        return table.set_axis(head, axis="columns")


def check_export(file: Path) -> None:
    if file.suffix.lower() not in (".tex", ".md", *_FIGURES):
        raise InputError(f"{file} should end in .tex or .md for a table, or .pdf for a figure.")
    if not file.expanduser().parent.is_dir():
        raise InputError(f"Cannot write {file}: its folder does not exist.")


def _cells(table: pd.DataFrame) -> list[list[str]]:
    if table.empty:
        raise InputError("Every run failed, so there is no table. See the error column.")
    rows = [list(table.columns), *table.to_numpy(object).tolist()]
    return [[cell if isinstance(cell, str) else str(cell) for cell in row] for row in rows]


def _latex_row(row: list[str]) -> str:
    if isinstance(row[0], display.Heading):
        return rf"\multicolumn{{{len(row)}}}{{l}}{{\emph{{{latex_text(row[0])}}}}} \\"
    return " & ".join(map(_latex_cell, row)) + r" \\"


def _latex_cell(cell: str) -> str:
    text = latex_text(cell)
    return rf"\textbf{{\boldmath {text}}}" if isinstance(cell, display.Bold) else text


def _markdown_cell(cell: str) -> str:
    stars = "**" if isinstance(cell, display.Bold) else "*" * isinstance(cell, display.Heading)
    return stars + markdown_text(cell) + stars

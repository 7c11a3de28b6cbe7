"""Users' text as it goes into each kind of file, so that it stays text wherever that is opened.

Control characters are spelt out in all of them, since any such file may be printed to a terminal.
"""

import html
import re
import unicodedata
from typing import TYPE_CHECKING, Any

from conflict_sched.errors import printable

if TYPE_CHECKING:
    import pandas as pd

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega"
#: pdfLaTeX stops at a sign that its text fonts lack, and these are common in names of policies.
_MATHS = {
    **{unicodedata.lookup(f"GREEK SMALL LETTER {name}"): name for name in _GREEK.split()},
    **{
        unicodedata.lookup(f"GREEK CAPITAL LETTER {name}"): name for name in _GREEK_CAPITALS.split()
    },
    "λ": "lambda",
    "Λ": "Lambda",
    "±": "pm",
    "≤": "leq",
    "≥": "geq",
    "√": "surd",
    "∞": "infty",
}
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"$\\{name}$" for sign, name in _MATHS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, LaTeX would read these as its options.
    "[": "{[}",
    "*": "{*}",
}
#: A spreadsheet runs a cell that begins with one of these signs, unless it is a plain number.
_FORMULA = re.compile(r"\s*(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)[=+\-@]")


def latex_text(text: str) -> str:
    """For a cell of a table, on one line."""
    escaped = "".join(_LATEX.get(sign, sign) for sign in one_line(text))
    return re.sub(r"^-(?=\d)", "$-$", escaped)


def markdown_text(text: str) -> str:
    """For a cell of a table or a paragraph, on one line."""
    return re.sub(r"([\\`*_\[\]<>|$&#~])", r"\\\1", one_line(text))


def html_text(text: str) -> str:
    """For an element's content or a quoted attribute."""
    return html.escape(printable(text))


def html_table(table: "pd.DataFrame", **options: Any) -> str:
    """The table without its index. `options` go to `DataFrame.to_html`."""
    return printable(table.to_html(index=False, border=0, **options))


def csv_table(table: "pd.DataFrame") -> str:
    """The table without its index. An apostrophe goes before text that would be a formula."""
    cells = table.astype(object).map(_csv_cell).rename(columns=_csv_cell)
    return cells.to_csv(index=False, lineterminator="\n")


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) else text

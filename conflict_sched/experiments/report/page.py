"""The parts of a report's page. Each takes plain text, and escapes it."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping
from importlib.resources import files
from io import StringIO
from typing import NewType

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from conflict_sched.errors import InputError, printable
from conflict_sched.escaping import html_table, html_text
from conflict_sched.version import __version__

Html = NewType("Html", str)

#: How every report begins, which tells one from a file that must not be replaced.
OPENING = (
    '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="generator" content="conflict_sched'
)
# The browser itself then refuses every script and every request.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Text stays text, so the browser's fonts cover every alphabet; and equal figures give equal bytes.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "conflict_sched", "svg.image_inline": True}
_WIDE_INCHES = 8


def page(source: str, title: str, *parts: Html) -> str:
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    body = "\n".join(parts)
    return f"""{OPENING} {__version__}">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{html_text(source)}: {html_text(title)}</title>
<style>
{style}</style>
</head>
<body>
<header><p>{html_text(source)}</p><h1>{html_text(title)}</h1></header>
<main>
{body}
</main>
<footer>Written by conflict_sched {__version__}</footer>
</body>
</html>
"""


def section(heading: str, *parts: Html) -> Html:
    return Html(f"<section><h2>{html_text(heading)}</h2>{''.join(parts)}</section>")


def notice(part: Html, is_warning: bool) -> Html:
    return Html(f'<section class="{"notice warning" if is_warning else "notice"}">{part}</section>')


def words(text: str) -> Html:
    return Html(f"<p>{html_text(text)}</p>")


def tiles(figures: Mapping[str, str]) -> Html:
    each = (
        f"<div><dt>{html_text(k)}</dt><dd>{html_text(v)}</dd></div>" for k, v in figures.items()
    )
    return Html(f"<dl>{''.join(each)}</dl>")


def table(rows: pd.DataFrame, of_words: bool = False) -> Html:
    return Html(html_table(rows, classes="words" if of_words else "numbers"))


def folded(label: str, part: Html) -> Html:
    return Html(f"<details><summary>{html_text(label)}</summary>{part}</details>")


def listing(text: str) -> Html:
    return Html(f"<pre>{html_text(text)}</pre>")


def figures(drawings: Mapping[str, Callable[[], Figure]]) -> Html:
    """Figures by caption. One that cannot be drawn, for too many lines say, gives its reason."""
    return Html(f'<div class="figures">{"".join(map(_figure, drawings, drawings.values()))}</div>')


def _figure(caption: str, draw: Callable[[], Figure]) -> Html:
    try:
        figure = draw()
    except InputError as error:
        return words(f"{caption} Not drawn: {error}")
    svg = StringIO()
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    # As an image, a drawing can neither clash with another's ids nor hold anything active.
    data = b64encode(printable(svg.getvalue()).encode()).decode()
    wide = ' class="wide"' if figure.get_figwidth() > _WIDE_INCHES else ""
    return Html(
        f'<figure{wide}><img alt="{html_text(caption)}" src="data:image/svg+xml;base64,{data}">'
        f"<figcaption>{html_text(caption)}</figcaption></figure>"
    )

"""Brings the notebooks, and the pages outside this folder, into the site of `make docs`."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

ROOT = Path(__file__).resolve().parents[1]
OUTSIDE = ("CHANGELOG.md", "*/README.md", "notebooks/study.py", "deploy/*.*")


def _linked(text: str) -> str:
    """Links that work in the repository, as they are once `docs/` is the top of the site."""
    return re.sub(r"\]\((\.\./)?docs/", r"](\1", text).replace(".ipynb)", ".md)")


def _unescaped(text: str) -> str:
    """GitHub needs a backslash before a bar in a table's code, but MkDocs would show it."""

    def row(line: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), line[0])

    return re.sub(r"(?m)^\|.*", row, text)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages: dict[str, str | bytes] = {}
    for path in (path for pattern in OUTSIDE for path in ROOT.glob(pattern)):
        name = path.relative_to(ROOT).as_posix()
        if name.startswith(("CHANGELOG", "notebooks", "traces", "deploy")):
            pages[name] = _linked(path.read_text(encoding="utf-8"))
    for path in ROOT.glob("notebooks/*.ipynb"):
        text, made = MarkdownExporter().from_filename(str(path), {"unique_key": path.stem})
        pages[f"notebooks/{path.stem}.md"] = _linked(text)
        pages |= {f"notebooks/{name}": image for name, image in made["outputs"].items()}
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, page: object, **_: object) -> str:
    markdown = _unescaped(markdown)
    is_ours = "/" not in page.file.src_uri  # type: ignore[attr-defined]
    return _linked(markdown.replace("](../", "](")) if is_ours else markdown

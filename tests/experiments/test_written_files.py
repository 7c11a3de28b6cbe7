"""Users' names stay text in every kind of file, and a write that fails leaves nothing behind."""

import csv
import io
import re
from contextlib import contextmanager
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched import InputError
from conflict_sched.escaping import csv_table, html_text, latex_text, markdown_text
from conflict_sched.experiments.report.report import write_report
from conflict_sched.game import write_nfg
from tests.in_process import SMALL, crowded

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
RED = "a\x1b[31m\x9b"
SPELT = r"a\x1b[31m\x9b"


@pytest.fixture(scope="module")
def comparison():
    sizing = {RED: "max", "=1+1": "min"}
    return conflict_sched.compare(SMALL, sizing=sizing, workload=crowded(), workers=1, seeds=2)


@contextmanager
def full_disk():
    """No file can grow beyond 20 bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("=+-@ \t\r\n\x1b\x00\x85\"',1aλ<&|"), max_size=6))
def test_any_name_is_harmless_in_any_file(name):
    written = csv_table(pd.DataFrame({name: [name], "number": -1.5}))
    for text in (latex_text(name), markdown_text(name), html_text(name), written):
        assert not CONTROLS.search(text.encode().decode())
    assert latex_text(name).isascii()
    (heading, _), (cell, number) = csv.reader(io.StringIO(written))
    assert heading == cell and number == "-1.5"
    assert not cell.strip().startswith(tuple("=+-@")) or re.fullmatch(r"[+-]1+", cell.strip())


def test_a_table_without_such_names_reads_back_the_same():
    table = pd.DataFrame({"name": ["a,b", None], "n": [-1, 2], "x": [1 / 3, float("nan")]})
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(csv_table(table))), table)
    assert csv_table(pd.DataFrame({"name": ["=1+1", "-2"]})) == "name\n'=1+1\n-2\n"


@pytest.mark.filterwarnings("error:Glyph")
def test_control_characters_are_spelt_out_in_every_export(comparison, tmp_path):
    comparison.save(tmp_path / "out")
    files = [tmp_path / f"t.{suffix}" for suffix in ("tex", "md", "svg")]
    for file in files:
        comparison.export(file)
    for file in [*files, write_report(str(tmp_path / "out"))]:
        text = file.read_text(encoding="utf-8")
        assert "x1b" in text and not CONTROLS.search(text)
    assert ElementTree.parse(tmp_path / "t.svg").getroot().tag.endswith("svg")
    assert SPELT in comparison._repr_html_()


def test_a_run_shows_them_spelt_out_in_a_notebook():
    jobs = crowded().jobs
    jobs = jobs.assign(scheduler=[(RED, "b")[row % 2] for row in range(len(jobs))])
    workload = conflict_sched.workload.from_pandas(
        jobs, pd.DataFrame({"cpu": [64], "memory": 256}), name=RED
    )
    page = conflict_sched.run({"schedulers.sizing": "min"}, workload=workload)._repr_html_()
    assert page.count(SPELT) >= 2 and not CONTROLS.search(page)


@pytest.mark.parametrize("name", ["x.pdf", "x.png", "x.tex", "x.nfg"])
def test_a_full_disk_gives_an_error_and_leaves_the_folder_as_it_was(comparison, tmp_path, name):
    def write():
        if name.endswith(".nfg"):
            write_nfg([[[3, 0], [5, 1]], [[3, 5], [0, 1]]], tmp_path / name)
        else:
            comparison.export(tmp_path / name)

    with pytest.raises(InputError, match=f"Cannot write .*{name}: File too large"), full_disk():
        write()
    assert not list(tmp_path.iterdir())
    if name == "x.tex":
        (tmp_path / name).write_text("earlier")
        with pytest.raises(InputError), full_disk():
            write()
        assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]

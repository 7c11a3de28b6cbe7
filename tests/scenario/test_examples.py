import pytest
from typer.testing import CliRunner

from conflict_sched.cli import app
from conflict_sched.errors import InputError
from conflict_sched.scenario.examples import example_files
from conflict_sched.scenario.loading import load_scenario


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(*arguments):
    return CliRunner().invoke(app, ["examples", *arguments], catch_exceptions=False).output


def test_every_example_is_listed_loads_by_name_and_is_the_same_once_copied(tmp_path):
    listed = examples()
    examples("--out", "mine")
    assert {"demo", "pods", "quotas"} <= set(example_files())
    for name in example_files():
        assert f" {name} " in listed
        copy = load_scenario(f"mine/{name}.toml")
        assert copy.fingerprint() == load_scenario(name).fingerprint()
    jobs = load_scenario("mine/matching.toml").workload.path
    assert jobs == tmp_path / "mine" / "quotas" / "jobs.csv"
    assert jobs.is_file()


def test_a_file_comes_before_an_example_but_a_folder_does_not(tmp_path):
    (tmp_path / "demo").write_text("seed = 77\n")
    (tmp_path / "pods").mkdir()
    assert load_scenario("demo").seed == 77
    assert load_scenario("pods").workload.format == "gpuacs"


@pytest.mark.parametrize("name", ["demo.toml", "examples/demo.toml"])
def test_a_missing_file_is_never_taken_for_the_example(name):
    with pytest.raises(InputError, match=r"no such file.* write demo\."):
        load_scenario(name)


def test_copying_replaces_nothing(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "demo.toml").write_text("edited")
    with pytest.raises(InputError, match="already exists"):
        examples("--out", "mine")
    assert (tmp_path / "mine" / "demo.toml").read_text() == "edited"

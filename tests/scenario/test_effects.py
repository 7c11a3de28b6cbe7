import warnings

import pytest

from conflict_sched.engine.running import prepare
from conflict_sched.scenario.loading import load_scenario


def warned(settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        prepare(load_scenario(settings))
    return [str(warning.message).split()[0] for warning in caught]


@pytest.mark.parametrize(
    ("key", "value", "reader"),
    [
        ("commit.offer_interval", 5.0, {"commit.architecture": "offers"}),
        ("commit.duplicate_after", 5.0, {"commit.architecture": "apollo"}),
        ("ranking.top", 3, {"schedulers.each.s1.placement": "lrp"}),
        ("moldable.max_cores", 8, {"schedulers.placement": "moldable"}),
        ("pods.admission", "offline", {"schedulers.placement": "pods-ahp"}),
        ("failures.downtime", 5.0, {"failures.rate": 1.0}),
        ("live.speed", 5.0, {"run.engine": "live"}),
    ],
)
def test_a_key_that_nothing_reads_is_named(key, value, reader):
    assert warned({key: value}) == [key]
    assert warned({key: value} | reader) == []


def test_one_schedulers_own_key_counts_too():
    assert warned({"schedulers.each.s0.partition": 2.0}) == ["schedulers.partition"]


def test_a_stored_scenario_which_lists_every_key_gives_no_warning():
    assert warned(load_scenario().resolved() | {"workload": {}}) == []


def test_a_former_default_in_a_stored_scenario_gives_no_warning():
    assert warned({"commit.production_priority": 9}) == []
    assert warned({"commit.production_priority": 5}) == ["commit.production_priority"]


def test_typical_jobs_count_under_any_placement(tmp_path):
    """The summary's fragmentation goes by them."""
    path = tmp_path / "typical.csv"
    path.write_text("job_id,submit_time,tasks,duration,cpu,memory,gpu\n1,0,1,1,1,1,0.5\n")
    assert warned({"ranking.typical_file": path}) == []
    assert warned({"ranking.typical": "workload"}) == ["ranking.typical"]

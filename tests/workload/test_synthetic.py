import pytest
from scipy.stats import ks_2samp

from conflict_sched import InputError
from conflict_sched.workload import load
from conflict_sched.workload.synthetic.profile import fit, write_profile


def test_an_edit_to_a_generated_workload_does_not_reach_the_next():
    first = load(jobs=50)
    digest = first.digest()
    first.jobs.loc[0, "cpu"] = first.machines.loc[0, "cpu"] = first.task_durations[0] = 99.0
    assert load(jobs=50).digest() == digest != first.digest()
    others = ({"jobs": 51}, {"seed": 1}, {"tasks": 500}, {"hours": 2}, {"machines": 7})
    assert len({digest, *(load(**{"jobs": 50} | keys).digest() for keys in others)}) == 6


def test_the_default_is_seeded_and_says_that_it_is_synthetic():
    workload = load()
    assert len(workload.jobs) == 5_000
    assert workload.name.startswith("synthetic")
    assert load().digest() == workload.digest() != load(seed=1).digest()


@pytest.mark.parametrize(("jobs", "tasks"), [(0, 0), (1, 5), (2, 2), (300, 20_000)])
def test_sizes_are_exact(jobs, tasks):
    workload = load(jobs=jobs, tasks=tasks, machines=7, hours=2)
    assert (len(workload.jobs), workload.jobs["tasks"].sum()) == (jobs, tasks)
    assert len(workload.machines) == 7
    if jobs > 1:
        assert workload.jobs["submit_time"].max() == pytest.approx(7200)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tasks": 10**12}, "workload.tasks"),
        ({"jobs": 19_000_000}, "limit of 200,000,000 tasks"),
        ({"hours": 1e6}, "limit"),
        ({"jobs": 10, "tasks": 5}, "cannot be 5 with 10 jobs"),
        ({"jobz": 10}, "Did you mean 'jobs'"),
        ({"format": "swff"}, "Did you mean 'swf'"),
        ({"format": "swf"}, "needs workload.path"),
        ({"format": "google-2011"}, "trace fetch"),
    ],
)
def test_impossible_settings_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load(**keys)


def test_a_fitted_profile_gives_workloads_like_its_source(tmp_path):
    source = load(jobs=3000, seed=5, load_scale=3)
    write_profile(fit(source), tmp_path / "profile.json")
    drawn = load(profile=tmp_path / "profile.json", jobs=3000)
    for column in ("tasks", "duration", "cpu", "memory"):
        assert ks_2samp(drawn.jobs[column], source.jobs[column], method="asymp").statistic < 0.05
    assert drawn.offered_load() == pytest.approx(source.offered_load(), rel=0.2)


@pytest.mark.parametrize(
    "name", ["jobs.csv", "example.swf", "example.tr", "alibaba-gpu-2023", "google-2019"]
)
def test_any_format_can_be_fitted(examples, tmp_path, name):
    source = load(examples / name)
    write_profile(fit(source), tmp_path / "profile.json")
    drawn = load(profile=tmp_path / "profile.json", jobs=50)
    assert drawn.resources == source.resources
    assert set(drawn.jobs["cpu"]) <= set(source.jobs["cpu"])
    assert ("gang" in drawn.jobs) == (name == "example.swf")


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "cut off"), ("{}", "not a profile"), ('{"format_version": 2}', "version 2")],
)
def test_a_faulty_profile_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        load(profile=write(content, "profile.json"))

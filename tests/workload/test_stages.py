import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conflict_sched.errors import InputError
from conflict_sched.workload import from_pandas, load, save
from conflict_sched.workload.loading import apply_settings
from conflict_sched.workload.settings import WorkloadSettings


def table(**columns):
    count = len(next(iter(columns.values())))
    usual = {"job_id": range(count), "submit_time": 0, "tasks": 1, "duration": 1.0}
    return pd.DataFrame(usual | {"cpu": 1, "memory": 1} | columns)


@pytest.mark.parametrize(
    "parents",
    [
        ["", "0", "0;1"],
        [None, "0.0", " 1 ; 0;1; "],
        ["none", 0, "0;1"],
        [[], [0], (1, 0)],
        [None, np.array([0.0]), {0, 1}],
        ["[]", "['0']", "[0, 1]"],
        ["[]", "[0]", "[0 1]"],
    ],
)
@pytest.mark.parametrize("name", ["parents", "Depends On"])
def test_parents_as_people_write_them(parents, name, tmp_path):
    workload = from_pandas(table(**{name: parents}))
    save(workload, tmp_path / "saved.parquet")
    for one in (workload, load(tmp_path / "saved.parquet")):
        assert list(one.jobs["parents"]) == ["", "0", "0;1"]
        assert one.graph.children.tolist() == [1, 2, 2]
        assert one.resources == ("cpu", "memory")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"parents": ["", "7"]}, "row 1.*Job 1 follows 7, but no job has"),
        ({"parents": ["", "", "0,1"]}, "Put ; between ids"),
        ({"parents": ["", "1"]}, "Job 1 is its own parent"),
        ({"parents": ["1", "2", "3", "1"]}, "job 1 follows 2, which follows 3, which follows 1"),
        ({"parents": ["", "0"], "workflow": ["a", "b"]}, "Jobs 0 and 1 .* different workflows"),
        ({"parents": ["", "0", "1"], "workflow": ["a", "", "b"]}, "Jobs 0 and 2 .* different"),
        ({"parents": ["", "0"], "part_of": ["p", "p"]}, "need the same parents"),
        ({"parents": [""], "depends_on": [""]}, "'depends_on'"),
        *(({name: [1, 0]}, f"'{name}'") for name in ("parent", "children", "after", "parnets")),
    ],
)
def test_refusals_name_the_jobs(columns, message):
    with pytest.raises(InputError, match=message):
        from_pandas(table(**columns), resources=["cpu", "memory"])


def test_names_edges_and_parts_join_workflows():
    assert from_pandas(table(parents=["", ""], workflow=["", None])).graph is None
    jobs = table(
        parents=["", "", "", "2", "", ""],
        workflow=["a", "", "a", "", "", ""],
        part_of=["", "p", "", "", "", "p"],
    )
    assert from_pandas(jobs).graph.workflow.tolist() == [0, 1, 0, 0, 2, 1]


def test_a_table_changed_by_hand_gets_a_fresh_graph():
    workload = from_pandas(table(parents=["", "0"]))
    assert workload.graph.parents.tolist() == [0]
    workload.jobs["parents"] = ["1", ""]
    assert apply_settings(workload, WorkloadSettings()).graph.parents.tolist() == [1]


def drawn(seed, count=30):
    random = np.random.default_rng(seed)
    parents = [[f"j{p}" for p in range(j) if random.random() < 0.04] for j in range(count)]
    parents[-1] = ["j0"]
    times = {name: random.integers(0, 20, count) for name in ("submit_time", "duration")}
    jobs = table(parents=parents, job_id=[f"j{j}" for j in range(count)], **times)
    return jobs.assign(owner=random.choice(["ann", "bo"], count))


@given(st.integers(0, 10_000))
def test_paths_agree_with_recursion(seed):
    jobs = drawn(seed).set_index("job_id")
    workload = from_pandas(jobs)

    def start(job, submit):
        ends = [start(p, submit) + jobs["duration"][p] for p in jobs["parents"][job]]
        return max([submit * jobs["submit_time"][job], *ends])

    def tail(job):
        children = [child for child, parents in jobs["parents"].items() if job in parents]
        return max([0, *(jobs["duration"][child] + tail(child) for child in children)])

    ids, lengths = workload.jobs["job_id"], workload.jobs["duration"]
    before, after = workload.graph.longest_paths(lengths)
    assert before.tolist() == [start(job, False) for job in ids]
    assert after.tolist() == list(map(tail, ids))
    starts = workload.graph.earliest_starts(lengths, workload.jobs["submit_time"])
    assert starts.tolist() == [start(job, True) for job in ids]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "keys",
    [{"start": 3, "end": 12}, {"sample": 0.4}, {"where": {"owner": "bo"}}, {"load_scale": 4}],
)
def test_reshaping_keeps_workflows_whole(seed, keys):
    def shapes(workload):
        jobs = workload.jobs.assign(offset=workload.jobs["submit_time"] - workload.arrivals())
        codes = jobs.index if workload.graph is None else workload.graph.workflow
        return {
            frozenset(zip(o["job_id"], o["offset"], strict=True)) for _, o in jobs.groupby(codes)
        }

    whole = from_pandas(drawn(seed))
    part = apply_settings(whole, WorkloadSettings(**keys))
    assert shapes(part) == shapes(whole) if "load_scale" in keys else shapes(part) < shapes(whole)
    assert part.jobs["submit_time"].is_monotonic_increasing


def test_the_warm_up_and_deadlines_go_by_workflow():
    workload = from_pandas(table(parents=["", "", "0"], submit_time=[0, 6, 7], duration=10))
    assert workload.measured(5).tolist() == [False, True, False]
    timed = apply_settings(workload, WorkloadSettings(deadline_factor=2))
    assert timed.jobs["deadline"].tolist() == [20, 26, 40]


@pytest.mark.parametrize("nothing", ["-", "N/A", " none ", "NULL"])
def test_a_cell_that_says_nothing_joins_no_jobs(nothing):
    names = [nothing, nothing, "w", "w"]
    assert from_pandas(table(workflow=names)).graph.workflow.tolist() == [0, 1, 2, 2]
    assert from_pandas(table(part_of=names)).jobs["part_of"].tolist() == ["", "", "w", "w"]


@pytest.mark.parametrize(
    "name",
    [
        "parent_names",
        "prev",
        "previous_job",
        "follows",
        "waits_on",
        "pred",
        "predecessor_list",
        "child_of",
        "inputs",
    ],
)
def test_other_spellings_of_edges_are_refused(name):
    with pytest.raises(InputError, match=f"'{name}'. List the jobs"):
        from_pandas(table(job_id=["map", "reduce"], **{name: ["", "map"]}))


def test_columns_that_only_look_like_edges_or_resources_are_kept():
    own = {"inputs": ["a.txt", ""], "prev_state": ["x", "y"], "dag_id": [7, 7], "stage": [1, 2]}
    workload = from_pandas(table(disk=[1, 2], **own))
    assert workload.resources == ("cpu", "memory", "disk")
    assert workload.jobs[list(own)].to_dict("list") == own

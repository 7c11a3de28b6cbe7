"""A cell of another size has the mix of the workload's own."""

import math
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.cluster.machines import choose_machines
from conflict_sched.scenario.tables.cluster import ClusterSettings
from conflict_sched.workload import from_pandas, load
from tests.in_process import crowded, run_in_process

JOBS = crowded(40)


def chosen(own, count, seed=0, workload=None):
    workload = workload or replace(JOBS, machines=own)
    return choose_machines(ClusterSettings(machines=count), own, workload, seed)


def cell(cpus, **columns):
    table = {"machine": np.arange(len(cpus)), "cpu": np.asarray(cpus, float), "memory": 16.0}
    return pd.DataFrame(table | columns)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(0, 99), st.data())
def test_each_kind_has_its_share_on_any_seed_and_a_larger_cell_holds_a_smaller(sizes, seed, data):
    own = cell(np.random.default_rng(seed).permutation(np.repeat(range(len(sizes)), sizes)))
    count = data.draw(st.integers(1, 3 * len(own)))
    kinds = [
        np.bincount(chosen(own, count, s)["cpu"].astype(int), None, len(sizes)) for s in (0, 1)
    ]
    assert list(kinds[0]) == list(kinds[1])
    # Each halving of the kinds rounds to the nearest machine.
    due = np.array(sizes) * count / len(own)
    assert np.abs(kinds[0] - due).max() <= math.ceil(math.log2(len(sizes))) / 2 + 1e-9
    if count < len(own):
        assert set(chosen(own, count, seed)["machine"]) < set(
            chosen(own, count + 1, seed)["machine"]
        )


def test_sizes_keep_their_mix_where_every_machine_has_labels_of_its_own():
    labels = [f"address={n * 37 % 100}" for n in range(100)]
    own = cell([8] * 75 + [64] * 25, labels=labels)[["machine", "labels", "cpu", "memory"]]
    assert (chosen(own, 12)["cpu"] == 64).sum() == 3


def test_a_hosts_name_makes_no_kind_of_its_own():
    labels = [f"kubernetes.io/hostname=n{n};zone={'ab'[n % 2]}" for n in range(40)]
    assert chosen(cell([8] * 40, labels=labels), 10)["labels"].str.endswith("a").sum() == 5


def test_alibabas_gpus_grow_with_the_cell(shared):
    workload = load(shared("traces/alibaba-gpu-2023"), format="alibaba-gpu-2023")
    own = workload.machines
    for count in (24, 48, 96):
        gpus = {chosen(own, count, seed, workload)["gpu"].sum() for seed in range(4)}
        assert len(gpus) == 1
        assert gpus.pop() == pytest.approx(count * own["gpu"].mean(), abs=8)


def test_a_folder_from_before_the_mix_was_kept_still_explains_and_replays(tmp_path):
    workload = from_pandas(JOBS.jobs, cell([2] * 10 + [4] * 10 + [16] * 10))
    keys = {"cluster.machines": 6, "cluster.mix": "drawn", "schedulers.count": 2}
    run = conflict_sched.run(keys, workload=workload)
    assert sorted(run.machines["cpu"]) != [2, 2, 4, 4, 16, 16]
    live = keys | {"run.engine": "live", "live.speed": 10_000.0, "schedulers.sizing": "max"}
    for name, result in {"run": run, "live": run_in_process(live, workload=workload)}.items():
        result.save(tmp_path / name)
        file = tmp_path / name / "scenario.toml"
        scenario = tomllib.loads(file.read_text())
        del scenario["cluster"]["mix"]
        file.write_text(tomli_w.dumps(scenario))
    job = run.attempts.dropna(subset="regret")["job_id"].iloc[-1]
    costs = conflict_sched.Result.load(tmp_path / "run").explain(job, workload=workload).costs
    pd.testing.assert_frame_equal(costs, run.explain(job).costs)
    again = conflict_sched.replay(tmp_path / "live", workload=workload)
    pd.testing.assert_frame_equal(again.machines, run.machines)


@pytest.mark.parametrize(
    ("own", "asked", "memory"),
    [([0.25, 0.75], 0.1, 0.5), ([0.25, 0.75], 0.7, 0.7), (None, 1, 16), (None, 4096, 4096)],
)
def test_a_size_that_is_not_stated_follows_the_workload(own, asked, memory):
    machines = own and cell([1, 1], memory=own)
    workload = replace(JOBS, jobs=JOBS.jobs.assign(memory=asked), machines=machines)
    found = choose_machines(ClusterSettings(cpu=2), machines, workload, 0)
    assert (found["cpu"] == 2).all() and (found["memory"] == memory).all()

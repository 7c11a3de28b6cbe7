"""The real traces, against counts that were taken without these readers."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from conflict_sched.workload import load
from conflict_sched.workload.loading import load_workload, settings_for
from conflict_sched.workload.synthetic.profile import EMBEDDED, fit, read_profile

GOOGLE = "traces/clusterdata-2011-2"


@pytest.fixture(scope="module")
def google(shared):
    return load_workload(settings_for(shared(GOOGLE), {}), cache=False)


def size(workload):
    return len(workload.jobs), workload.jobs["tasks"].sum()


def test_google_2011(google, rows_of):
    assert size(google) == (15_120, 439_070)
    assert rows_of(google, "task_events")[0] == 2_609_335
    assert rows_of(google, "machine_events")[0] == 37_780
    assert google.report["notes"]["tasks cut at the end of the files"] == 24_865
    assert round(google.task_durations.sum()) == 1_128_557_409
    assert len(google.machines) == 12_477
    assert np.quantile(google.jobs["tasks"], [0.5, 0.9, 0.99, 1]).tolist() == [1, 17, 837, 10_500]


def test_google_2011_part_0(shared, rows_of):
    workload = load(shared(GOOGLE), parts="0")
    assert size(workload) == (903, 46_375)
    assert rows_of(workload, "task_events")[0] == 450_146


def test_a_later_window_agrees_with_the_whole(shared, google, write):
    window = load(shared(GOOGLE), parts="12-13")
    later = google.jobs[google.jobs["submit_time"] >= window.jobs["submit_time"].iloc[0]]
    same = window.jobs["job_id"].isin(later["job_id"])
    pd.testing.assert_frame_equal(
        window.jobs[same].reset_index(drop=True), later.reset_index(drop=True)
    )
    assert same.mean() > 0.99  # the rest are older jobs that submit a task again
    assert abs(len(window.machines) - 12_477) < 50
    for pattern in ("task_events/part-0001[23]-*", "machine_events/*"):
        for file in shared(GOOGLE).glob(pattern):
            plain = write(gzip.decompress(file.read_bytes()), f"{file.parent.name}/{file.stem}")
    assert load(plain.parents[1]).digest() == window.digest()


@pytest.mark.parametrize("seed", range(3))
def test_the_synthetic_default_is_like_google_2011(google, seed):
    synthetic = load(seed=seed)
    for column in ("tasks", "duration"):
        assert ks_2samp(synthetic.jobs[column], google.jobs[column]).statistic < 0.05
    assert synthetic.offered_load() == pytest.approx(google.offered_load(), rel=0.2)


def test_the_embedded_profile_is_what_its_recipe_gives(google):
    assert read_profile(EMBEDDED).classes == fit(google).classes


@pytest.mark.parametrize(
    ("name", "table", "read", "used"),
    [
        ("alibaba-gpu-2023", "pods", 8_152, 8_152 - 897),
        ("alibaba-gpu-2023", "nodes", 1_213, 1_213),
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", "jobs", 18_239, 18_239),
        ("swf/LLNL-Thunder-2007-1.1-cln.swf.gz", "jobs", 121_039, 121_039 - 2_248),
        ("tr/GOOG_subtrace.tr", "jobs", 10_000, 10_000),
    ],
)
def test_the_other_traces(shared, rows_of, name, table, read, used):
    assert rows_of(load(shared(f"traces/{name}")), table) == (read, used)


def test_the_excerpts_of_google_2019(shared, rows_of):
    workload = load(shared("traces/clusterdata-2019"))
    tables = ("instance_events", "collection_events", "machine_events")
    assert [rows_of(workload, table)[0] for table in tables] == [999, 999, 46_219]
    assert len(workload.machines) == 9_526

"""TOPSIS, AHP and their weights, against worked cases and the plain pairwise matrix."""

import json
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from conflict_sched.devices import array_module
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.scenario.weights import PRESETS, consistency_ratio, from_pairwise, priority
from conflict_sched.schedulers.placement.scoring.ahp import ahp
from conflict_sched.schedulers.placement.scoring.hosts import best_first, host_scorer
from conflict_sched.schedulers.placement.scoring.topsis import topsis

CASES = json.loads((Path(__file__).parents[1] / "cases/node-scores.json").read_text())["cases"]
HOSTS = np.array([[24, 256, 1000, 0], [12, 64, 800, 2], [6, 128, 400, 1]], float)
FRAG = {
    "vcpu": [1, 1, 1, "1/7"],
    "ram": [1, 1, 1, "1/7"],
    "bandwidth": [1, 1, 1, "1/7"],
    "allocated_resources": [7, 7, 7, 1],
}


def scores(method, **settings):
    return host_scorer(method, RankingSettings(**settings))(HOSTS)


def plain_ahp(values, weights):
    total = 0
    for column, weight in zip(values.T, weights, strict=True):
        ahead = 8 * (column[:, None] - column) / (np.ptp(column) or 1)
        matrix = (1 + abs(ahead)) ** np.sign(ahead)
        total += weight * (matrix / matrix.sum(axis=0)).mean(axis=1)
    return total


@pytest.mark.parametrize(
    ("method", "preset", "expected"),
    [
        ("ahp", "flat", [0.5646, 0.3068, 0.1285]),
        ("ahpg", "flat", [0.5646, 0.3068, 0.1285]),
        ("topsis", "flat", [0.4170, 0.5954, 0.5169]),
        ("topsis", "bw", [0.7426, 0.6489, 0.2048]),
    ],
)
def test_worked_hosts(method, preset, expected):
    assert scores(method, preset=preset) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("preset", "expected"), [("flat", [0.5627, 0.3091, 0.1282]), ("frag", [0.2633, 0.5551, 0.1816])]
)
def test_priorities_and_presets_give_gpuacs_scores_on_its_own_scale(preset, expected):
    total = 0
    for column, weight in zip(HOSTS.T, PRESETS[preset], strict=True):
        ahead = 9 * (column[:, None] - column) / np.ptp(column)
        total += weight * priority(abs(ahead) ** np.sign(ahead))
    assert total == pytest.approx(expected, abs=5e-5)
    assert list(best_first(scores("ahp", preset=preset))) == list(best_first(total))


def test_ahp_prefers_the_better_of_two_close_hosts():
    assert ahp([[100], [99], [10]], [1]) == pytest.approx([0.4878, 0.4593, 0.0529], abs=5e-5)


@given(st.integers(1, 400), st.sampled_from([1, 3, 50, 10**9]), st.integers(1, 6), st.integers(0))
def test_ahp_equals_the_pairwise_matrix(hosts, levels, skew, seed):
    random = np.random.default_rng(seed)
    values = random.integers(levels, size=(hosts, 3)).astype(float) ** skew
    weights = random.dirichlet([1, 1, 1])
    assert ahp(values, weights) == pytest.approx(plain_ahp(values, weights), rel=1e-11, abs=0)


def test_ahp_needs_memory_linear_in_the_hosts():
    values = np.random.default_rng(0).random((20_000, 4))
    tracemalloc.start()
    total = ahp(values, PRESETS["flat"]).sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == pytest.approx(1)
    assert peak < 1500 * len(values)


@pytest.mark.parametrize("policy", ["dics", "kcss"])
def test_topsis_gives_schedulesimpy_scores(policy):
    for case in CASES:
        known = case["expected"][policy]
        benefit = np.array(known["directions"]) > 0
        found = topsis(known["matrix"], known["weights"], benefit, 1e-6)
        assert found == pytest.approx(known["scores"], abs=1e-12)


def test_topsis_on_a_zero_column_equal_hosts_and_no_hosts():
    assert list(topsis([[0, 1], [0, 2]], [0.5, 0.5], [True, True])) == [0, 1]
    assert list(topsis([[3, 1], [3, 1]], [0.5, 0.5], [True, True])) == [0, 0]
    assert topsis(np.empty((0, 2)), [0.5, 0.5], [True, True]).size == 0
    assert ahp(np.empty((0, 2)), [0.5, 0.5]).size == 0


def test_ties_go_to_the_later_host():
    assert list(best_first(np.array([1.0, 2.0, 2.0, 1.0]))) == [2, 1, 3, 0]


def test_seven_to_one_is_the_preset_and_weights_go_by_name():
    assert from_pairwise(FRAG) == pytest.approx(PRESETS["frag"])
    shuffled = {"pods": 7, "RAM": 1, "bandwidth": 1, "vcpu": 1}
    assert scores("ahp", weights=shuffled) == pytest.approx(scores("ahp", preset="frag"))


def test_consistency_ratio_of_a_cycle():
    # Equal weights, so the eigenvalue is a row's sum.
    cycle = np.array([[1, 2, 0.5], [0.5, 1, 2], [2, 0.5, 1]])
    assert consistency_ratio(cycle) == pytest.approx((3.5 - 3) / (2 * 0.5245))


def test_an_inconsistent_matrix_names_the_entry_to_change():
    rows = FRAG | {"vcpu": [1, 1, 1, 5], "allocated_resources": [0.2, 7, 7, 1]}
    with pytest.raises(ValidationError, match=r"vcpu 5 against allocated_resources.*imply 0\.143"):
        RankingSettings(pairwise=rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pairwise": {"cpu": [1, 3], "memory": [3, 1]}}, "must be 0.333, not 3"),
        ({"pairwise": {"cpu": [2, 1], "memory": [1, 1]}}, "itself. Make it 1"),
        ({"pairwise": {"cpu": [1], "memory": [1, 1]}}, "for each of: cpu, memory"),
        ({"pairwise": {"cpu": [1, "1/0"], "memory": [1, 1]}}, "row of cpu"),
        ({"pairwise": {}}, "empty"),
        ({"weights": {"memry": 1}}, "Did you mean 'memory'"),
        ({"weights": {"cpu": 1, "vcpu": 1}}, "second time"),
        ({"weights": {"cpu": 0}}, "above 0"),
        ({"dics_weights": [0] * 5}, "above 0"),
        ({"costs": ["disk"]}, "not a criterion"),
        ({"preset": "frags"}, "Did you mean 'frag'"),
        ({"preset": "bw", "weights": {"cpu": 1}}, "Keep one"),
    ],
)
def test_bad_weights_say_what_to_change(settings, message):
    with pytest.raises(ValidationError, match=message):
        RankingSettings(**settings)


def test_gpuacs_files(tmp_path):
    file = tmp_path / "weights.json"
    childs = [{"name": name, "weight": row} for name, row in FRAG.items()]
    file.write_text(json.dumps({"objective": {"name": "rank", "childs": childs}}), "utf-8-sig")
    assert scores("ahp", weights_file=file) == pytest.approx(scores("ahp", preset="frag"))
    entries = [{"name": name, "value": 0.25, "prop": name != "ram"} for name in sorted(FRAG)]
    file.write_text(json.dumps({"weights": entries}))
    assert scores("topsis", weights_file=file) == pytest.approx(scores("topsis", costs=["memory"]))
    for text in ("", "[]", '{"weights": [{"name": "ram", "value": 1, "prop": "no"}]}'):
        file.write_text(text)
        with pytest.raises(InputError, match=r"weights\.json: [Ee]xpect"):
            scores("topsis", weights_file=file)


def fake_cupy(**parts):
    return SimpleNamespace(
        **{"is_available": lambda: True, "zeros": np.zeros, "exp": np.exp} | parts
    )


def lacking(library, kind):
    def load(*_):
        raise kind(f"{library}: cannot open shared object file")

    return load


class WithoutCublas:
    __matmul__ = lacking("libcublas.so.12", ImportError)


def test_a_gpu_that_computes_is_used(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy())
    assert array_module("auto") is array_module("gpu") is sys.modules["cupy"]


@pytest.mark.parametrize(
    ("cupy", "message"),
    [
        (None, r"conflict_sched\[gpu\]"),
        (fake_cupy(is_available=lambda: False), "no GPU"),
        (fake_cupy(exp=lacking("libnvrtc.so.12", RuntimeError)), r"libnvrtc.*\[gpu\]"),
        (fake_cupy(exp=lambda _: WithoutCublas()), r"libcublas.*\[gpu\]"),
    ],
)
def test_without_a_gpu_auto_is_the_cpu_and_gpu_says_what_is_missing(monkeypatch, cupy, message):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert array_module("auto") is np
    with pytest.raises(InputError, match=message):
        scores("ahpg", device="gpu")


@pytest.mark.parametrize("method", ["ahpg", "topsis"])
def test_the_gpu_gives_the_scores_of_the_cpu(method):
    if array_module("auto") is np:
        pytest.skip("needs the gpu extra and a GPU")
    values = np.random.default_rng(0).integers([10**6, 500, 1, 20], size=(3000, 4)).astype(float)
    gpu, cpu = (host_scorer(method, RankingSettings(device=d))(values) for d in ("gpu", "cpu"))
    assert gpu == pytest.approx(cpu, rel=1e-10, abs=0)

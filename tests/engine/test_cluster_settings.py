"""What the kubernetes engine refuses before it reaches any server."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import load_scenario

NAMED = {"run.engine": "kubernetes", "kubernetes.context": "c", "kubernetes.namespace": "n"}


def run(changes):
    return conflict_sched.run({"workload": {"jobs": 5, "tasks": 5}}, NAMED | changes)


def kubeconfig(token):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": "https://me:secret@127.0.0.1:9"}}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
    )


@pytest.mark.parametrize("key", ["kubernetes.context", "kubernetes.namespace"])
def test_neither_the_current_context_nor_its_namespace_is_assumed(key, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(kubeconfig("t"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    with pytest.raises(InputError, match="only where you say"):
        run({key: None})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users: [{token: secret", "Cannot load the context 'c'"),
        ("", "Cannot load the context 'c'"),
        (kubeconfig("secret"), "Cannot reach the API server at 127.0.0.1:9"),
        (kubeconfig("secret\nsecret"), "127.0.0.1:9"),
    ],
)
def test_no_error_quotes_a_credential(text, message, tmp_path, loopback_only):
    pytest.importorskip("kubernetes")
    (tmp_path / "config").write_text(text)
    with pytest.raises((InputError, RunError), match=message) as raised:
        run({"kubernetes.kubeconfig": tmp_path / "config"})
    assert "secret" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize(
    "changes",
    [
        {"kubernetes.namespace": "a/../../default"},
        {"kubernetes.namespace": "n\n"},
        {"kubernetes.namespace": "n" * 64},
        {"kubernetes.nodes": {"pool": "a,other!=b"}},
        {"kubernetes.nodes": {"a b": "c"}},
        {"kubernetes.rivals.s0": "Mine"},
        {"kubernetes.image": "a b"},
    ],
)
def test_text_that_kubernetes_would_misread_is_refused(changes):
    with pytest.raises(InputError, match="is no valid"):
        load_scenario(changes)


@given(st.text("az09-._/A\n%?", max_size=6))
def test_a_namespace_is_accepted_just_if_it_is_a_dns_label(text):
    is_label = text != "" and not re.search("[^a-z0-9-]", text) and text.strip("-") == text
    try:
        load_scenario({"kubernetes.namespace": text})
    except InputError:
        assert not is_label
    else:
        assert is_label


@pytest.mark.parametrize(
    "changes",
    [
        {"commit.architecture": "sparrow"},
        {"schedulers.placement": "pods-ahp"},
        {"commit.lag": 1.0},
        {"failures.rate": 1.0},
        {"kubernetes.rivals.s0": "other", "commit.preempt": "fair"},
    ],
)
def test_what_a_cluster_cannot_do_is_refused(changes):
    with pytest.raises(InputError, match="does not support"):
        run(changes)


def test_capacity_cannot_count_a_real_clusters_machines():
    with pytest.raises(InputError, match="nodes that it has"):
        conflict_sched.capacity(NAMED, {"mean_response_time": 10})


def test_without_the_programs_the_test_bed_says_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CONFLICT_SCHED_TESTBED", raising=False)
    with pytest.raises(InputError, match=r"(?s)needs etcd, kube-apiserver.*micromamba create"):
        conflict_sched.Testbed()

"""A run may be pointed at a cluster that has other users."""

import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import conflict_sched
from conflict_sched.apiserver.access import access_objects
from conflict_sched.cli import app
from conflict_sched.errors import InputError, RunError
from conflict_sched.testbed.bed import NAMESPACE, USER, create
from tests.testbed.cluster import jobs, until

RBAC = "/apis/rbac.authorization.k8s.io/v1"
ROLES = {
    "Role": f"{RBAC}/namespaces/{NAMESPACE}/roles/conflict-sched",
    "ClusterRole": f"{RBAC}/clusterroles/conflict-sched-{NAMESPACE}",
}


def command(*words):
    outcome = CliRunner().invoke(app, ["kubernetes", *words], catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.output


def test_the_test_beds_rules_are_those_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "kubernetes.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w*Role)` \| (.*?) \| (.*?) \|", page, re.MULTILINE)
    printed = list(yaml.safe_load_all(command("access", "--namespace", NAMESPACE, "--user", USER)))
    assert printed == access_objects(NAMESPACE, USER)
    assert [(kind, *(re.findall(r"`(\w+)`", cell) for cell in row)) for kind, *row in listed] == [
        (one["kind"], rule["resources"], rule["verbs"])
        for one in printed
        for rule in one.get("rules", ())
    ]


def is_allowed(cluster, verb, namespace=NAMESPACE):
    about = {"verb": verb, "resource": "pods", "namespace": namespace}
    review = {"spec": {"user": USER, "resourceAttributes": about}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return cluster.admin.request("POST", path, review)["status"]["allowed"]


@contextmanager
def without(cluster, kind, verb):
    (rule,) = cluster.admin.request("GET", ROLES[kind])["rules"]
    fewer = rule | {"verbs": [one for one in rule["verbs"] if one != verb]}
    cluster.admin.request("PATCH", ROLES[kind], {"rules": [fewer]})
    try:
        until(lambda: not is_allowed(cluster, verb))
        yield
    finally:
        cluster.admin.request("PATCH", ROLES[kind], {"rules": [rule]})
        until(lambda: is_allowed(cluster, verb))


def test_to_grant_a_second_user_replaces_no_binding_of_the_first():
    ann, bob = (access_objects("lab", user) for user in ("ann", "bob"))
    pairs = [(a["metadata"], b["metadata"]) for a, b in zip(ann, bob, strict=True) if a != b]
    assert len(pairs) == 2
    assert all(a["name"] != b["name"] for a, b in pairs)


@pytest.mark.parametrize(
    ("kind", "verb"),
    [("Role", "create"), ("Role", "delete"), ("ClusterRole", "list"), ("ClusterRole", "watch")],
)
def test_each_right_is_needed_and_is_missed_before_any_pod_is_made(cluster, kind, verb):
    with without(cluster, kind, verb), pytest.raises(InputError, match=f"cannot {verb}.*access"):
        cluster.run(jobs())
    cluster.catch_up()
    assert not [name for name in cluster.watcher.seen if re.match(r"conflict.*\d$", name)]


@pytest.mark.parametrize(
    ("changes", "columns", "message"),
    [
        ({"kubernetes.context": "tastbed"}, {}, "no context 'tastbed'. Did you mean 'testbed'"),
        ({"kubernetes.namespace": "default"}, {}, 'in the namespace "default"'),
        ({"kubernetes.nodes.pool": "none"}, {}, "no nodes with pool=none"),
        ({"kubernetes.max_pods": 23}, {}, "could create 24 pods"),
        ({"kubernetes.max_seconds": 5}, {"duration": 6}, "longest task would take 6 s"),
        ({}, {"gpu": 1}, "'gpu', which none of the cluster's nodes has"),
        ({"kubernetes.rivals.s7": "other"}, {}, "no such scheduler"),
        ({"kubernetes.rivals.s1": "other"}, {"labels": "a=b"}, "told only what a pod requests"),
        (
            {"kubernetes.rivals.s1": "other", "kubernetes.priority_class": "missing"},
            {},
            "no PriorityClass with name missing",
        ),
        (
            {"kubernetes.rivals.s1": "other", "kubernetes.priority_class": "system-node-critical"},
            {},
            "evict others' pods",
        ),
    ],
)
def test_what_cannot_run_is_refused_before_any_pod_is_made(
    cluster, proxy, changes, columns, message
):
    with pytest.raises(InputError, match=message):
        cluster.run(jobs(**columns), **proxy.keys | changes)
    assert not any(request.binds for request in proxy.requests)


@pytest.mark.always
def test_it_says_where_and_how_much_before_its_first_pod_and_writes_nowhere_else(
    cluster, proxy, capsys
):
    said = []
    proxy.spoil = lambda request: request.binds and said.append(capsys.readouterr().out)
    cluster.run(jobs(1, tasks=1), **proxy.keys)
    assert "up to 1 pods in the namespace conflict-sched of the context testbed" in said[0]
    assert "On its 3 nodes they hold at most: cpu 1, memory 1, pods 1." in said[0]
    written = {one.path.partition("/pods")[0] for one in proxy.requests if one.method != "GET"}
    assert written == {f"/api/v1/namespaces/{NAMESPACE}"}


def test_users_text_stays_text_and_no_credential_is_kept(cluster, tmp_path, capsys, caplog):
    caplog.set_level("DEBUG")
    names = ['../a b/"ü"\n', "x" * 300, "UPPER,a=b"]
    result = cluster.run(jobs(3, tasks=1, job_id=names, scheduler="Ünï: /"))
    pods = [cluster.watcher.seen[name]["metadata"] for name in result.containers["pod_name"]]
    assert [pod["annotations"]["conflict-sched/job"] for pod in pods] == [
        name[:200] for name in result.containers["job_id"]
    ]
    result.save(tmp_path / "run")
    kept = [table.to_csv() for table in result.tables.values()] + [
        *capsys.readouterr(),
        caplog.text,
    ]
    kept += [(tmp_path / "run" / name).read_text() for name in ("scenario.toml", "summary.json")]
    token = json.loads(cluster.bed.kubeconfig.read_text())["users"][0]["user"]["token"]
    assert not re.search(f"{token}|a-strangers-secret", "".join(kept))


def test_its_pods_meet_the_strictest_standard_and_a_full_quota_ends_the_run(cluster):
    about = {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    create(cluster.admin, {"apiVersion": "v1", "kind": "Namespace", "metadata": about})
    hard, about = {"hard": {"count/pods": "3"}}, {"name": "few", "namespace": "strict"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": about, "spec": hard}
    create(cluster.admin, quota)
    status = {"status": hard | {"used": {"count/pods": "0"}}}  # no controller runs, to set it
    cluster.admin.request("PATCH", "/api/v1/namespaces/strict/resourcequotas/few/status", status)
    for one in access_objects("strict", USER)[:-1]:
        create(cluster.admin, one)
    until(lambda: is_allowed(cluster, "delete", "strict"))
    with pytest.raises(RunError, match="exceeded quota"):
        cluster.run(jobs(), **{"kubernetes.namespace": "strict"})


def fails_late(job, view):
    if job["job_id"] == 6:
        raise ZeroDivisionError
    return 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"schedulers.sizing": fails_late}, "ZeroDivisionError"),
        ({"kubernetes.max_seconds": 2}, "stopped at kubernetes.max_seconds"),
        ({"kubernetes.rivals.s1": "absent", "kubernetes.timeout": 1.0}, "named absent running"),
    ],
)
def test_an_error_leaves_no_pod(cluster, changes, message):
    with pytest.raises((RunError, InputError), match=message):
        cluster.run(jobs(duration=1.9), **changes)
    cluster.catch_up()
    assert any(name.startswith("conflict") for name in cluster.watcher.deleted)


@pytest.mark.always
def test_lost_pods_are_replaced_only_within_the_cap(cluster):
    def delete_one():
        cluster.delete(until(lambda: cluster.own_pods("Running"))[0])

    with pytest.raises(RunError, match=r"created 2 pods.*cap"):
        cluster.run(jobs(1, duration=60), delete_one, **{"kubernetes.max_pods": 2})


@contextmanager
def running_in_another_process(cluster, tmp_path):
    conflict_sched.workload.save(jobs(3, duration=99), tmp_path / "jobs.parquet")
    program = (
        "import json, signal, sys; from tests.testbed.cluster import run_here\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "run_here(json.loads(sys.argv[1]), None)"
    )
    settings = cluster.settings(**{"workload.path": str(tmp_path / "jobs.parquet")})
    words = [sys.executable, "-c", program, json.dumps(settings)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            until(lambda: len(cluster.own_pods("Running")) == 6 or run.poll() is not None)
            assert run.poll() is None, run.stderr.read()
            yield run
        finally:
            run.kill()


def test_ctrl_c_leaves_no_pod(cluster, tmp_path):
    with running_in_another_process(cluster, tmp_path) as run:
        run.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in run.communicate(timeout=120)[1]


def test_the_command_that_a_run_prints_cleans_up_after_a_kill(cluster, tmp_path):
    with running_in_another_process(cluster, tmp_path) as run:
        run.kill()
        _, _, *words = shlex.split(run.communicate()[0].splitlines()[-1])
    name = words[-1].removeprefix("--run=")
    cluster.add_stranger("a-copy", NAMESPACE, 2, 0, **{"conflict-sched/run": name})
    assert command(*words[:-1]) == f"Run {name} has 6 pods. To delete them, add --run {name}\n"
    assert len(cluster.own_pods()) == 6
    assert command(*words) == f"Deleted 6 pods of run {name}.\n"
    assert command(*words[:-1], "--all") == "No run has any pods in conflict-sched.\n"

"""Whatever goes wrong, no job is lost, nothing is bound twice, and strangers' pods survive.

`Cluster.run` and the fixture check those three. Each test shows that its fault really struck.
"""

import json
import re
import threading
from collections import Counter

import pytest

from conflict_sched.errors import RunError
from conflict_sched.testbed.bed import create
from tests.testbed.cluster import NAMESPACE, PODS, jobs, run_here, until


def events_of(result, kind):
    return result.tables["cluster_events"].query("event == @kind")


def lists_of_pods(proxy):
    return sum(one.path == "/api/v1/pods?limit=500" for one in proxy.requests)


def first_tries(proxy, method, spoil):
    """Spoil every third pod's first request of a kind. Returns each pod's requests."""
    tries = {}

    def each(request):
        if request.method == method and "dryRun" not in request.path:
            name = re.search(r"conflict-sched-\w+-(\d+)", request.path + request.body.decode())[1]
            tries.setdefault(int(name), []).append(request)
            if int(name) % 3 == 0 and len(tries[int(name)]) == 1:
                spoil(request)

    proxy.spoil = each
    return tries


@pytest.mark.always
def test_a_closed_watch_resumes_from_its_last_version(cluster, proxy):
    proxy.spoil = lambda request: request.watches_pods and setattr(request, "events", 15)
    result = cluster.run(jobs(), **proxy.keys)
    assert len({one.path for one in proxy.requests if one.watches_pods}) > 3
    assert lists_of_pods(proxy) == 1
    assert result.summary["lost_containers"] == 0
    assert not cluster.overfilled(cluster.watcher.bound)


@pytest.mark.parametrize("status", [200, 410])
def test_an_expired_version_is_followed_by_a_list_that_shows_what_was_missed(
    cluster, proxy, status
):
    def spoil(request):
        if request.watches_pods and lists_of_pods(proxy) == 1:
            # The run hears nothing while one of its pods comes and goes.
            cluster.delete(until(cluster.own_pods)[0])
            request.answer = status, "Expired", {}

    proxy.spoil = spoil
    result = cluster.run(jobs(), **proxy.keys)
    assert lists_of_pods(proxy) == 2
    assert events_of(result, "lost")["reason"].tolist() == ["Deleted"]


@pytest.mark.always
def test_a_bind_whose_answer_is_lost_meets_409_and_counts_once(cluster, proxy):
    tries = first_tries(proxy, "POST", lambda request: setattr(request, "loses_answer", True))
    result = cluster.run(jobs(), **proxy.keys)
    assert Counter(map(len, tries.values())) == {2: 8, 1: 16}
    assert len(result.containers) == 24


def test_a_bind_that_meets_409_from_a_quota_is_repeated(cluster, proxy):
    tries = first_tries(proxy, "POST", lambda one: setattr(one, "answer", (409, "Conflict", {})))
    assert len(cluster.run(jobs(), **proxy.keys).containers) == len(tries) == 24


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_after_429_it_waits_as_long_as_it_is_told(cluster, proxy, method):
    throttled = 429, "TooManyRequests", {"Retry-After": "1"}
    tries = first_tries(proxy, method, lambda request: setattr(request, "answer", throttled))
    cluster.run(jobs(3, tasks=1, cpu=4), **proxy.keys)  # each needs the room of the one before
    first, second = tries[0]
    assert second.time - first.time >= 1
    assert not cluster.overfilled(cluster.watcher.bound)


@pytest.mark.always
def test_a_deleted_pod_is_replaced_and_a_stranger_that_takes_its_name_is_spared(cluster, proxy):
    def spoil(request):
        if request.method == "DELETE" and request.path.endswith("-0"):
            cluster.add_stranger(request.path.rpartition("/")[2], NAMESPACE, 2, 0)

    def delete_the_first():
        cluster.delete(until(lambda: cluster.own_pods("Running"))[0])

    proxy.spoil = spoil
    result = cluster.run(jobs(1, tasks=1, duration=2.0), delete_the_first, **proxy.keys)
    assert (result.summary["lost_containers"], len(result.containers)) == (1, 2)


def test_a_name_that_a_stranger_has_taken_first_costs_only_a_retry(cluster, proxy):
    def spoil(request):
        if request.binds and (name := json.loads(request.body)["metadata"]["name"]).endswith("-0"):
            cluster.add_stranger(name, NAMESPACE, 2, 0)

    proxy.spoil = spoil
    assert cluster.run(jobs(1, tasks=1), **proxy.keys).summary["lost_containers"] == 1


def test_the_work_of_a_deleted_node_is_done_again_and_it_may_come_back(cluster):
    made = cluster.add_node({"amd.com/gpu": "1"})

    def replace_it():
        until(lambda: cluster.own_pods("Running"))
        cluster.admin.request("DELETE", f"/api/v1/nodes/{made['metadata']['name']}")
        until(lambda: not cluster.own_pods())
        create(cluster.admin, made)

    result = cluster.run(jobs(1, tasks=1, duration=2.0, gpu=1), replace_it)
    assert result.tables["machine_events"]["up"].tolist() == [False, True]
    assert result.summary["lost_containers"] == result.summary["machine_failures"] == 1


def test_a_cordoned_node_keeps_its_pods_and_gets_no_more(cluster):
    def cordon():
        until(lambda: cluster.own_pods("Running"))
        path = f"/api/v1/nodes/{cluster.nodes[0]}"
        cluster.admin.request("PATCH", path, {"spec": {"unschedulable": True}})

    work = jobs(6, tasks=1, duration=[2.0, *[0.1] * 5], apart=0.4, cpu=0.5)
    result = cluster.run(work, cordon, **{"schedulers.placement": "first-fit"})
    closed = events_of(result, "background").query("cpu == 4")["time"].item()
    later = result.containers[result.containers["start_time"] > closed]
    assert result.containers["machine"][0] == cluster.nodes[0]
    assert cluster.nodes[0] not in set(later["machine"])
    assert result.summary["lost_containers"] == 0


@pytest.mark.always
def test_a_pod_that_its_kubelet_turns_away_is_a_conflict_and_is_retried(cluster, proxy):
    once = threading.Semaphore()

    def get_there_first(request):
        if request.binds and once.acquire(blocking=False):
            cluster.add_stranger("quicker", "default", 0, 3)

    proxy.spoil = get_there_first
    result = cluster.run(jobs(1, tasks=1), **proxy.keys, **{"schedulers.placement": "first-fit"})
    assert result.conflicts[["machine", "cause"]].to_numpy().tolist() == [
        [cluster.nodes[0], "kubelet"]
    ]
    assert events_of(result, "refused")["reason"].tolist() == ["OutOfcpu"]
    assert cluster.overfilled(cluster.watcher.bound) == [cluster.nodes[0]]


def test_a_node_that_fails_every_pod_is_given_no_more(cluster, proxy):
    def break_it(request):
        if request.binds and cluster.nodes[0].encode() in request.body:
            # With no stand-in for that name, the pod waits until it is failed here.
            request.body = request.body.replace(cluster.nodes[0].encode(), b"x" * 15)
            threading.Thread(
                target=fail, args=[json.loads(request.body)["metadata"]["name"]]
            ).start()

    def fail(name):
        until(lambda: name in cluster.watcher.seen)
        status = {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}
        cluster.admin.request("PATCH", f"{PODS}/{name}/status", status)

    proxy.spoil = break_it
    settings = cluster.settings(**proxy.keys, **{"schedulers.placement": "first-fit"})
    result = run_here(settings, jobs(1, tasks=1))
    assert (result.summary["conflicts"], result.summary["finished_jobs"]) == (3, 1)


def test_room_that_a_scheduler_has_nominated_for_a_stranger_is_left_to_it(cluster):
    container = {"name": "own", "image": "own", "resources": {"requests": {"cpu": "3"}}}
    spec = {"containers": [container], "schedulerName": "elsewhere"}
    pod = cluster.admin.request("POST", PODS, {"metadata": {"name": "preemptor"}, "spec": spec})
    status = {"status": {"nominatedNodeName": cluster.nodes[0]}}
    cluster.admin.request("PATCH", f"{PODS}/preemptor/status", status)
    result = cluster.run(jobs(1, tasks=1), **{"schedulers.placement": "first-fit"})
    cluster.delete(pod)
    assert result.containers["machine"].tolist() == [cluster.nodes[1]]


def test_a_restart_of_the_api_server(cluster):
    def restart():
        until(lambda: cluster.own_pods("Running"))
        cluster.bed.restart_api_server()

    result = cluster.run(jobs(20, apart=0.15), restart)
    assert len(result.containers) == 40 + result.summary["lost_containers"]
    assert result.containers.eval("running_time - start_time").max() > 1


def test_a_server_that_stays_away_ends_the_run_with_the_command_that_cleans_up(cluster, proxy):
    def spoil(request):
        if sum(one.binds for one in proxy.requests) > 3:
            request.answer = 503, "ServiceUnavailable", {}

    proxy.spoil = spoil
    left = pytest.warns(UserWarning, match=r"(?s)could not all be removed.*kubernetes clean")
    with left, pytest.raises(RunError, match=r"within kubernetes\.timeout"):
        cluster.run(jobs(), **proxy.keys, **{"kubernetes.timeout": 1.0})
    for pod in cluster.own_pods():
        cluster.delete(pod)

import json

import numpy as np
import pytest

from conflict_sched.commit.bookings.demands import read_demands
from conflict_sched.errors import InputError
from conflict_sched.schedulers.order.keys import queue_keys
from conflict_sched.workload.loading import load_workload
from conflict_sched.workload.settings import WorkloadSettings


def container(pod, vcpu, ram):
    ranges = {"vcpu_min": vcpu[0], "vcpu_max": vcpu[1], "ram_min": ram[0], "ram_max": ram[1]}
    return {"name": 1, "pod": pod, **ranges}


def link(source, destination, low, high):
    ends = {"source": source, "destination": destination}
    return {**ends, "bandwidth_min": low, "bandwidth_max": high}


def documents():
    late = {
        "id": 7,
        "submission": 3.9,
        "duration": 10.5,
        "deadline": 30,
        "early": 4,
        "containers": [
            container(2, (1, 2), (10, 20)),
            container(1, (3, 4), (30, 40)),
            container(2, (5, 6), (50, 60)),
        ],
        "links": [link(3, 2, 1, 2), link(1, 2, 10, 20), link(1, 3, 100, 200)],
    }
    first = {"id": 8, "submission": 1, "duration": 0, "deadline": 0}
    first["containers"] = [container(0, (1, 1), (2, 3))]
    hosts = [{"id": number, "vcpu": 24, "ram": 256, "bandwidth": 1000} for number in (5, 6)]
    centre = {"topology": {"type": "fat tree", "size": 4}, "hosts": hosts}
    return {"requests": {"tasks": [late, first]}, "centre": centre}


def load(folder, files):
    for name, document in files.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return load_workload(WorkloadSettings(format="gpuacs", path=folder))


def test_times_and_hosts(tmp_path):
    workload = load(tmp_path, documents())
    columns = ["job_id", "submit_time", "tasks", "duration", "estimate", "deadline"]
    expected = [[8, 1, 1, 1, 1, np.nan], [7, 3, 2, 6, 10, 30]]
    np.testing.assert_array_equal(workload.jobs[columns], expected)
    assert workload.machines.to_numpy().tolist() == [[5, 24, 256, 1000], [6, 24, 256, 1000]]


def test_a_pod_sums_its_containers_and_all_their_outgoing_links(tmp_path):
    request = read_demands(load(tmp_path, documents()), np.ones(3), 1).of(1)
    assert request.low.tolist() == [[3, 30, 0], [6, 60, 111]]
    assert request.high.tolist() == [[4, 40, 0], [8, 80, 222]]
    # By source container, and then as listed.
    assert request.links.tolist() == [[1, 0, 10, 20], [1, 1, 100, 200], [1, 0, 1, 2]]


@pytest.mark.parametrize(
    ("order", "keys"),
    {
        "spf": [1, 10],
        "sqfmin": [3, 210],
        "sqfmax": [4, 354],
        "safmin": [3, 2100],
        "safmax": [4, 3540],
        "sdafmin": [1, 1440],
    }.items(),
)
def test_queue_keys_follow_the_thesis(tmp_path, order, keys):
    assert queue_keys(order, load(tmp_path, documents())).tolist() == keys


def test_one_file_in_any_case_reads_like_the_folder(tmp_path):
    files = documents()
    digest = load(tmp_path, files).digest()
    whole = tmp_path / "whole.txt"
    whole.write_text(json.dumps(files["requests"] | files["centre"]).upper(), "utf-8-sig")
    assert load_workload(WorkloadSettings(format="gpuacs", path=whole)).digest() == digest


def test_a_file_of_resources_chooses_them(tmp_path):
    files = documents()
    files["resources"] = {"resources": [{"name": name} for name in ("ram", "epc", "vcpu")]}
    for host in files["centre"]["hosts"]:
        host["epc"] = 93
    for task in files["requests"]["tasks"]:
        for entry in task["containers"]:
            entry.update(epc_min=1, epc_max=2)
    workload = load(tmp_path, files)
    assert workload.resources == ("cpu", "memory", "epc")
    assert read_demands(workload, np.ones(3), 1).high[:, 2].tolist() == [2, 2, 4]
    assert workload.report["notes"] == {"keys ignored": "bandwidth"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"duration": None}, r"tasks\[0\].duration is missing"),
        ({"duration": "long"}, r"tasks\[0\].duration is 'long'"),
        ({"submission": -1}, "submission is -1"),
        ({"submission": True}, "must be a number"),
        ({"early": 11}, "end early by more than"),
        ({"deadline": 2}, "deadline is before its submission"),
        ({"deadline": None, "dealine": 30}, "Did you mean 'deadline'"),
        ({"id": 8}, "must be unique"),
        ({"containers": []}, "at least 1 item"),
        ({"containers": [container(0, (2, 1), (1, 1))]}, "vcpu_min is above its vcpu_max"),
        ({"containers": [container(p, (1, 1), (1, 1)) for p in (0, 2, 3)]}, "without a gap"),
        ({"links": [link(0, 1, 1, 1)]}, "from 1 to 3"),
    ],
)
def test_a_bad_request_is_named(tmp_path, change, message):
    files = documents()
    files["requests"]["tasks"][0] |= change
    with pytest.raises(InputError, match=f"requests.json.*{message}"):
        load(tmp_path, files)


def test_files_that_are_missing_repeated_or_broken(tmp_path):
    files = documents()
    with pytest.raises(InputError, match="has no requests"):
        load(tmp_path, {"centre": files["centre"]})
    with pytest.raises(InputError, match="Keep only one"):
        load(tmp_path, files | {"again": files["requests"]})
    (tmp_path / "again.json").write_text('{"tasks": [')
    with pytest.raises(InputError, match=r"again.json is not valid JSON.*line 1"):
        load(tmp_path, {})

import http.server
import ntpath
import os
import posixpath
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest

from conflict_sched.engine import ray_start
from conflict_sched.errors import InputError, RunError


def test_own_ray_is_on_loopback_and_workers_keep_the_real_home(local_ray):
    assert [node["NodeManagerAddress"] for node in local_ray.nodes()] == ["127.0.0.1"]
    home = local_ray.get(local_ray.remote(lambda: os.environ["HOME"]).remote())
    assert home == os.environ["HOME"] == str(Path.home())
    assert not (Path(home) / "ray_bootstrap_config.yaml").exists()


@pytest.mark.parametrize("system", [posixpath, ntpath], ids=["posix", "windows"])
def test_rays_own_processes_find_the_file_that_stops_the_metadata_request(system):
    before = system.expanduser("~")
    with ray_start.loopback_environment():
        assert Path(system.expanduser("~/ray_bootstrap_config.yaml")).is_file()
    assert system.expanduser("~") == before


def test_workers_keep_the_real_home_by_windows_rules_too(local_ray):
    home = local_ray.get(local_ray.remote(lambda: ntpath.expanduser("~")).remote())
    assert home == os.environ.get("USERPROFILE", str(Path.home()))


def test_own_ray_is_reused_and_never_stands_in_for_a_named_one(local_ray):
    node = local_ray.get_runtime_context().get_node_id()
    assert ray_start.connect().get_runtime_context().get_node_id() == node
    with pytest.raises(InputError, match="already uses its own Ray"):
        ray_start.connect("127.0.0.1:6379")


@pytest.fixture
def unconnected(offline, monkeypatch):
    monkeypatch.setattr(ray_start, "is_connected", lambda: False)
    monkeypatch.setattr(ray_start, "_address", None)


@pytest.mark.parametrize("address", ["head", "127.0.0.1:port", "http://127.0.0.1:8265"])
def test_malformed_address_is_named(unconnected, address):
    with pytest.raises(InputError, match="should be HOST:PORT"):
        ray_start.connect(address)


def test_failed_start_is_worded_and_gives_the_home_back(unconnected, monkeypatch):
    def time_out(**_):
        raise Exception("The current node timed out during startup.")

    home = os.environ["HOME"]
    with ray_start.loopback_environment():
        monkeypatch.setattr("ray.init", time_out)
    with pytest.raises(RunError, match=r"Ray did not start.*timed out"):
        ray_start.connect()
    assert os.environ["HOME"] == home


def test_closed_port_is_named(unconnected):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(RunError, match=f"No Ray answers at {address}"):
            ray_start.connect(address)


def test_web_server_is_not_taken_for_ray(unconnected):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(RunError, match="No Ray answers"):
            ray_start.connect(f"127.0.0.1:{server.server_port}")


@pytest.mark.parametrize("address", ["127.0.0.1:6379", "auto"])
def test_a_machine_outside_the_cluster_is_told_what_to_do(unconnected, monkeypatch, address):
    with ray_start.loopback_environment():
        monkeypatch.setattr("ray.init", lambda **_: pytest.fail("this would take a minute"))
    monkeypatch.setattr("ray._private.services.find_node_ids", set)
    monkeypatch.setattr(ray_start, "_check_listening", lambda _: None)
    with pytest.raises(RunError, match=r"no node of it runs on this machine.*ray://HEAD:10001"):
        ray_start.connect(address)


@pytest.mark.parametrize(
    ("kind", "cause", "tries"),
    [
        (ConnectionAbortedError, "Starting Ray client server failed.", 6),
        (ConnectionAbortedError, "psutil.ZombieProcess: PID still exists", 6),
        (ConnectionAbortedError, "psutil.NoSuchProcess: process PID not found", 6),
        (RuntimeError, "Version mismatch", 1),
    ],
)
def test_only_a_client_server_that_died_is_tried_again(
    unconnected, monkeypatch, kind, cause, tries
):
    init = Mock(side_effect=kind(cause))
    with ray_start.loopback_environment():
        monkeypatch.setattr("ray.init", init)
    monkeypatch.setattr("ray.shutdown", lambda: None)
    monkeypatch.setattr(ray_start, "_check_listening", lambda _: None)
    with pytest.raises(RunError, match=cause):
        ray_start._join("ray://127.0.0.1:10001")
    assert init.call_count == tries

    init.side_effect = [kind(cause)] * (tries - 1) + [None]
    ray_start._join("ray://127.0.0.1:10001")
    assert init.call_count == 2 * tries


SOCKET_IN_A_WORKER = """
import socket, tempfile
from conflict_sched.engine.ray_start import connect

def listen():
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(folder + "/line")
    return tempfile.gettempdir()

ray = connect()
print(ray.get(ray.remote(listen).remote()))
"""


def test_a_long_tmpdir_holds_rays_files_and_leaves_room_for_sockets(offline, tmp_path):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    environment = os.environ | {"TMPDIR": str(folder)}
    environment.pop("RAY_TMPDIR", None)
    link = subprocess.check_output([sys.executable, "-c", SOCKET_IN_A_WORKER], env=environment)
    assert list(folder.glob("ray/session_2*/logs/raylet.out"))
    assert not os.path.lexists(link.strip())


DRIVER = """
import time
from conflict_sched.engine.ray_start import connect
ray = connect()
print(ray.get(ray.remote(lambda: "up").remote()), flush=True)
time.sleep(300)
"""


def test_ray_dies_with_a_killed_driver(offline, wait_until):
    psutil = pytest.importorskip("psutil")

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with subprocess.Popen([sys.executable, "-c", DRIVER], stdout=subprocess.PIPE) as driver:
        try:
            assert driver.stdout.readline() == b"up\n"
            family = psutil.Process(driver.pid).children(recursive=True)
            # Ray's two agents spend a fixed minute trying to report the death before they exit.
            agents = [process for process in family if "Agent" in "".join(process.cmdline()[:1])]
        finally:
            driver.send_signal(signal.SIGKILL)
    assert len(family) >= 3
    try:
        wait_until(lambda: not any(map(alive, set(family) - set(agents))), seconds=30)
    finally:
        for process in filter(alive, family):
            process.kill()

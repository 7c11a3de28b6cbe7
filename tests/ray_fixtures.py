"""Fixtures for tests that start Ray or an AWS client.

Both probe cloud addresses when misconfigured, so these tests run only where the network has
nothing but loopback. On Linux: `unshare -rn sh -c 'ip link set lo up && pytest'`.
"""

import os
import socket
import time
from contextlib import contextmanager

import pytest

from conflict_sched.engine import ray_start
from conflict_sched.errors import InputError
from conflict_sched.testbed import servers

CLIENT_PORT = 10001


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="skip tests that start a server")
    parser.addoption("--testbed", action="store_true", help="run the test bed's slow tests too")


@pytest.fixture(scope="session")
def offline(loopback_only, pytestconfig):
    """For a test that may start Ray or another server."""
    if pytestconfig.getoption("--no-servers"):
        pytest.skip("may start a server")


@pytest.fixture(scope="session")
def loopback_only():
    """Skip unless nothing but loopback can be reached."""
    # A new network namespace may hold the kernel's idle tunnel devices, which have no route.
    names = [name for _, name in socket.if_nameindex() if not name.startswith("lo")]
    if names and _has_routes():
        pytest.skip("needs a network with loopback only: see tests/ray_fixtures.py")


def _has_routes():
    try:
        with open("/proc/net/route") as routes:
            return len(routes.readlines()) > 1
    except OSError:
        return True


@pytest.fixture(scope="session")
def programs(offline, pytestconfig):
    """For a test that starts a test bed."""
    pytest.importorskip("kubernetes", reason="needs the extra kubernetes")
    try:
        servers.find_programs()
    except InputError as error:
        (pytest.fail if pytestconfig.getoption("--testbed") else pytest.skip)(str(error))


@pytest.fixture
def local_ray(offline):
    """The `ray` module, on the toolkit's own Ray. It is started once and then reused."""
    return ray_start.connect()


@pytest.fixture
def ray_cluster(offline):
    """A `ray.cluster_utils.Cluster`: a head with no CPUs, and two worker nodes with one each.

    Pass `cluster.address` to the code under test, in this process or a child of it. Starting it
    takes 20 s and stops the Ray of `local_ray`, so make each test that uses it count.
    """
    with cluster_head(ray_client_server_port=CLIENT_PORT) as cluster:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
        yield cluster


@contextmanager
def cluster_head(**options):
    """A cluster that so far has only a head, with no CPUs."""
    ray_start.disconnect()
    with ray_start.loopback_environment():
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False, **options}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield cluster
        finally:
            ray_start.disconnect()
            cluster.shutdown()


@pytest.fixture(scope="session")
def wait_until():
    """Wait for a condition that another process brings about."""

    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)

    return wait


@pytest.fixture(scope="session")
def moto_server(offline):
    servers = pytest.importorskip("moto.server")
    server = servers.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def aws(moto_server, monkeypatch):
    """The `boto3` module. Every client, in this process or a child of it, talks to the emulator."""
    for name, value in {
        "AWS_ENDPOINT_URL": moto_server,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    return pytest.importorskip("boto3")

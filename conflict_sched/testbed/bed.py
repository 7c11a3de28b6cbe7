"""Starts and stops a test bed."""

import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from conflict_sched.apiserver.access import access_objects
from conflict_sched.apiserver.client import CONNECTIONS, ApiServer, Json
from conflict_sched.errors import InputError, RunError, whole_number
from conflict_sched.progress import progress
from conflict_sched.scenario.tables.kubernetes import valid
from conflict_sched.testbed import servers

CONTEXT, NAMESPACE, USER = "testbed", "conflict-sched", "researcher"
#: The most nodes that Kubernetes supports.
MAX_NODES = 5000
_PATIENCE = 180.0
#: It leads the servers' process group, and ends them all if the test bed's own process is killed.
_KEEPER = """import os, shutil, signal, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
os.killpg(0, signal.SIGKILL)"""


class Testbed:
    """A Kubernetes cluster on loopback, which runs within a `with` block.

    It has a real etcd and API server, a real kube-scheduler for each name in `kube_schedulers`,
    and so many made-up `nodes`, each with `cpu` cores and `memory` GiB. A stand-in for the kubelet
    admits, runs and ends pods, and starts no container.

    Examples:
        >>> with conflict_sched.Testbed(nodes=20) as bed:  # doctest: +SKIP
        ...     result = conflict_sched.run("cluster", bed.overrides)
    """

    __test__ = False  # pytest would take it for a class of tests

    def __init__(
        self,
        nodes: int = 100,
        *,
        cpu: float = 4.0,
        memory: float = 16.0,
        kube_schedulers: Iterable[str] = (),
    ) -> None:
        self._nodes = whole_number("nodes", nodes, 0, MAX_NODES)
        for name, amount in (("cpu", cpu), ("memory", memory)):
            if not (isinstance(amount, int | float) and 0.001 <= amount <= 1e6):
                raise InputError(f"{name} should be from 0.001 to 1,000,000, not {amount!r}.")
        self._room = {"cpu": f"{round(cpu * 1000)}m", "memory": str(round(memory * 2**30))}
        names = [kube_schedulers] if isinstance(kube_schedulers, str) else kube_schedulers
        self._schedulers = [valid("name", name) for name in dict.fromkeys(names)]
        self._programs = servers.find_programs()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def kubeconfig(self) -> Path:
        """Its user may do only what a run needs."""
        return self._folder / "kubeconfig"

    @property
    def admin_kubeconfig(self) -> Path:
        """For `kubectl`, to add nodes and pods of your own or to take some away."""
        return self._folder / "admin"

    @property
    def overrides(self) -> dict[str, Any]:
        """The keys that have a scenario run here."""
        return {
            "run.engine": "kubernetes",
            "kubernetes.kubeconfig": str(self.kubeconfig),
            "kubernetes.context": CONTEXT,
            "kubernetes.namespace": NAMESPACE,
        }

    def __enter__(self) -> Self:
        with ExitStack() as stack, progress("Starting the test bed"):
            # Only this user can enter it, which guards the tokens.
            scratch = tempfile.TemporaryDirectory(prefix="testbed-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(scratch))
            # In a group of their own, the servers outlast a Ctrl-C until the run has cleaned up.
            self._keeper = subprocess.Popen(
                [sys.executable, "-c", _KEEPER, self._folder],
                stdin=subprocess.PIPE,
                process_group=0,
            )
            stack.enter_context(self._keeper)
            stack.callback(self._stop_all)
            self._start_api_server()
            self._admin = stack.enter_context(closing(self._when_ready()))
            self._furnish()
            self._start_clients()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def restart_api_server(self) -> None:
        """Kill it, and return when a new one is ready."""
        self._stop("kube-apiserver")
        self._start("kube-apiserver", self._api_server)
        self._when_ready().close()

    def wait(self) -> None:
        """Until Ctrl-C. Raises RunError if a server ends."""
        self._wait_for(lambda: False, float("inf"))

    def _start_api_server(self) -> None:
        folder, (port, etcd_port, peer_port) = self._folder, servers.free_ports(3)
        key = ["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.key"]
        subprocess.run([self._programs["openssl"], *key], cwd=folder, check=True)
        admin, user = secrets.token_hex(16), secrets.token_hex(16)
        tokens = f"{admin},admin,1,system:masters\n{user},{USER},2\n"
        (folder / "tokens.csv").write_text(tokens, encoding="utf-8")
        servers.write_kubeconfig(self.admin_kubeconfig, CONTEXT, port, admin)
        servers.write_kubeconfig(self.kubeconfig, CONTEXT, port, user)
        self._start("etcd", [self._programs["etcd"], *servers.etcd(folder, etcd_port, peer_port)])
        options = servers.api_server(folder, port, etcd_port)
        self._api_server = [self._programs["kube-apiserver"], *options]
        self._start("kube-apiserver", self._api_server)

    def _when_ready(self) -> ApiServer:
        self._wait_for((self._folder / "apiserver.key").exists)
        admin = ApiServer(self.admin_kubeconfig, CONTEXT, _PATIENCE)

        def is_ready() -> bool:
            with suppress(RunError), admin.stream("/readyz"):
                return True
            return False

        self._wait_for(is_ready)
        return admin

    def _furnish(self) -> None:
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
        for one in (namespace, *access_objects(NAMESPACE, USER)):
            create(self._admin, one)
        nodes = (node(f"node-{number:04}", self._room) for number in range(self._nodes))
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda one: create(self._admin, one), nodes))

    def _start_clients(self) -> None:
        """Returns once each has dealt with a pod, so that a first run does not time their start."""
        kubelet = f"{__package__}.kubelet"
        self._start("kubelet", [sys.executable, "-m", kubelet, str(self.admin_kubeconfig), CONTEXT])
        specs = [{"nodeName": "node-0000"}]
        for name in self._schedulers:
            options = servers.kube_scheduler(self._folder, name, self.admin_kubeconfig)
            self._start(f"scheduler-{name}", [self._programs["kube-scheduler"], *options])
            specs.append({"schedulerName": name})
        path = f"/api/v1/namespaces/{NAMESPACE}/pods"
        for spec in specs if self._nodes else ():
            probe = spec | {"containers": [{"name": "probe", "image": "none"}]}
            self._admin.request("POST", path, {"metadata": {"name": "probe"}, "spec": probe})
            self._wait_for(lambda: self._admin.items(path, fieldSelector="status.phase=Running"))
            self._admin.request("DELETE", f"{path}/probe", gracePeriodSeconds=0)

    def _start(self, name: str, command: list[str]) -> None:
        with (self._folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._keeper.pid,
            )

    def _stop(self, name: str) -> None:
        with self._processes.pop(name) as process:
            process.kill()

    def _stop_all(self) -> None:
        for name in reversed(list(self._processes)):
            self._stop(name)

    def _wait_for(self, condition: Callable[[], object], seconds: float = _PATIENCE) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            for name, process in list(self._processes.items()):
                if process.poll() is not None:
                    log = (self._folder / f"{name}.log").read_text("utf-8", "replace")
                    raise RunError(f"The test bed's {name} has ended. Its log ends:\n{log[-1000:]}")
            if time.monotonic() > deadline:
                raise RunError(f"The test bed was not ready within {seconds:g} s.")
            time.sleep(0.1)


def node(name: str, room: dict[str, str]) -> Json:
    amounts = {"pods": "110"} | room
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def create(server: ApiServer, one: Json) -> Json:
    version, kind = one["apiVersion"], one["kind"].lower()
    namespace = one["metadata"].get("namespace")
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    inside = f"/namespaces/{namespace}" if namespace else ""
    return server.request("POST", f"{root}{inside}/{kind}{'es' if kind[-1] == 's' else 's'}", one)

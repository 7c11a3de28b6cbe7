"""The command lines of etcd, the API server and a kube-scheduler, all on loopback."""

import json
import os
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

from conflict_sched.errors import InputError

LOOPBACK = "127.0.0.1"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "openssl")
#: Names a folder that is searched for the programs before `PATH`.
VARIABLE = "CONFLICT_SCHED_TESTBED"


def find_programs() -> dict[str, str]:
    folders = os.pathsep.join(filter(None, map(os.environ.get, (VARIABLE, "PATH"))))
    found = {name: path for name in PROGRAMS if (path := shutil.which(name, path=folders))}
    if missing := [name for name in PROGRAMS if name not in found]:
        raise InputError(
            f"The test bed needs {', '.join(missing)}. On Linux, conda-forge has them:\n"
            "  micromamba create -p ~/kubernetes -c conda-forge kubernetes-server etcd openssl\n"
            f"  export {VARIABLE}=~/kubernetes/bin"
        )
    return {name: os.path.abspath(path) for name, path in found.items()}


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def etcd(folder: Path, port: int, peer_port: int) -> list[str]:
    client, peer = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{peer_port}"
    return [
        f"--data-dir={folder / 'etcd'}",
        "--unsafe-no-fsync",  # the data is thrown away, and a disk's speed would show in every lag
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]


def api_server(folder: Path, port: int, etcd_port: int) -> list[str]:
    return [
        f"--etcd-servers=http://{LOOPBACK}:{etcd_port}",
        f"--cert-dir={folder}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--service-account-key-file={folder / 'accounts.key'}",
        f"--service-account-signing-key-file={folder / 'accounts.key'}",
        f"--service-account-issuer=https://{LOOPBACK}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        # These wait for a controller manager, and none runs.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ]


def kube_scheduler(folder: Path, name: str, kubeconfig: Path) -> list[str]:
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        # Its default of 50 requests a second would limit its binds.
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000},
        "profiles": [{"schedulerName": name}],
    }
    file = folder / f"{name}.json"
    file.write_text(json.dumps(settings), encoding="utf-8")
    return [f"--config={file}", "--secure-port=0"]


def write_kubeconfig(file: Path, context: str, port: int, token: str) -> None:
    cluster = {
        "server": f"https://{LOOPBACK}:{port}",
        "certificate-authority": str(file.with_name("apiserver.crt")),
    }
    settings = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        "clusters": [{"name": context, "cluster": cluster}],
        "users": [{"name": context, "user": {"token": token}}],
    }
    file.write_text(json.dumps(settings), encoding="utf-8")

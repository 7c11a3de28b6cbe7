"""The one place where Ray is started or joined.

Call `connect` before anything that imports Ray, because Ray reads some settings on import.
"""

import atexit
import logging
import os
import secrets
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

from conflict_sched.errors import InputError, RunError
from conflict_sched.progress import progress

OWN = "local"
ANSWER_SECONDS = 8.0
JOIN_TRIES = 6
#: A socket's path has at most 103 bytes on macOS and 107 on Linux, and Ray adds up to 68.
_LONGEST_TEMP = 35
_FROM_ELSEWHERE = (
    "From outside a cluster, give the address of its client server, as ray://HEAD:10001. Or run "
    "this on its head, with the address auto."
)
#: Python finds the home folder by the second on Windows, and by the first elsewhere.
_HOME_VARIABLES = ("HOME", "USERPROFILE")
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS = b"\x04"

# Where `connect` last took this process. None while Ray is down or is the user's own doing.
_address: str | None = None


def connect(address: str | None = None) -> ModuleType:
    """Return the `ray` module, ready for use.

    A Ray that is already initialised is left as it is. Otherwise this joins the cluster at
    `address` ("host:port", "ray://host:port" or "auto"), or without one starts a Ray that listens
    on loopback only and ends with this process.
    """
    global _address
    if not is_connected():
        _address = None
        # In a notebook, importing Ray would ask for ipywidgets, which nothing here needs.
        logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
        with progress("Starting Ray" if address in (None, OWN) else f"Joining Ray at {address}"):
            if address is None or address == OWN:
                _start()
            else:
                _join(address)
        _address = address or OWN
    elif address and _address and address != _address:
        current = "its own Ray" if _address == OWN else f"the Ray at {_address}"
        raise InputError(
            f"This process already uses {current}, and cannot also use the one at {address}. "
            "Start a new Python process, or restart the notebook's kernel."
        )
    return sys.modules["ray"]


def is_connected() -> bool:
    """Whether Ray is up in this process. Asking does not import it."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def disconnect() -> None:
    """Leave the Ray that `connect` joined, or stop the one that it started."""
    global _address
    if _address and is_connected():
        sys.modules["ray"].shutdown(wait_for_processes=True)
    _address = None


def autoscaler_log() -> Path | None:
    """Where the log is if this machine is the head. Through Ray's client there is no node here."""
    node = sys.modules["ray"]._private.worker._global_node
    return node and Path(node.get_logs_dir_path(), "monitor.log")


@contextmanager
def loopback_environment() -> Iterator[None]:
    """Ray processes started inside this block use loopback only, and report to nobody."""
    home = _private_home()
    settings = {
        # Despite its name, this is what selects loopback on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Under `uv run`, Ray would rebuild the environment for every worker.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Some heads send one report even when reports are off.
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        **dict.fromkeys(_HOME_VARIABLES, str(home)),
        # Both of these would otherwise move with HOME.
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    # The `actors` engine has sockets under TMPDIR too.
    for name in ("RAY_TMPDIR", "TMPDIR"):
        if folder := os.environ.get(name):
            settings[name] = _short_path(os.path.abspath(folder))
    with _environment(settings):
        from ray._private import ray_constants

        # The user's program may have imported Ray before the variables were set.
        ray_constants.ENABLE_RAY_CLUSTER = False
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        yield


def _start() -> None:
    # Workers see the user's own home, and import from where this process does.
    worker_variables = {
        **{name: os.environ.get(name, str(Path.home())) for name in _HOME_VARIABLES},
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    # Workers started ahead of time would lack those variables, and never be used.
    with loopback_environment(), _environment({"RAY_enable_worker_prestart": "0"}):
        import ray

        try:
            ray.init(
                address=OWN,
                include_dashboard=False,
                runtime_env={"env_vars": worker_variables},
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        except Exception as error:  # Ray reports its own time-outs as a bare Exception
            busy = " If this machine is very busy, try again later." * ("timed out" in str(error))
            raise RunError(f"Ray did not start: {error}{busy}") from error
    # Unlike Ray's own exit handler, this one waits until the processes have gone.
    atexit.register(disconnect)


def _join(address: str) -> None:
    if address != "auto":
        _check_listening(address)
    import ray
    from ray._private.services import find_node_ids

    # Ray would look for a node here for a minute, and then blame the connection.
    named = os.environ.get("RAY_ADDRESS", "") if address == "auto" else address
    if "://" not in named and not find_node_ids():
        raise RunError(
            f"Cannot join the Ray at {address}: no node of it runs on this machine. "
            + _FROM_ELSEWHERE
        )
    for tries in range(1, JOIN_TRIES + 1):
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
            return
        except (ConnectionError, RuntimeError, ValueError, ImportError) as error:
            # The head forks a server for each client, and now and then gRPC aborts in the fork
            # (Ray's issue 63202). Its words for that depend on when it notices, but the client
            # raises this error for all of them. The next try gets a new server.
            if isinstance(error, ConnectionAbortedError) and tries < JOIN_TRIES:
                ray.shutdown()
                continue
            # The nodes that run here may all be another cluster's.
            advice = f". {_FROM_ELSEWHERE}" * ("No node info" in str(error.__cause__))
            raise RunError(f"Cannot join the Ray at {address}: {error}{advice}") from error


def _check_listening(address: str) -> None:
    """Fail in seconds where Ray itself would go on trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"ray://{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host, port = None, None
    if not host or not port or parts.scheme != "ray":
        raise InputError(
            f"The Ray address {address!r} should be HOST:PORT, ray://HOST:PORT or auto."
        )
    try:
        with socket.create_connection((host, port), timeout=ANSWER_SECONDS) as link:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            # Ray speaks gRPC, whose first frame is always HTTP/2's settings.
            link.sendall(_HTTP2_GREETING)
            if link.recv(9)[3:4] == _HTTP2_SETTINGS:
                return
            cause = "another kind of server does"
    except OSError as error:
        cause = error.strerror or str(error)
    raise RunError(
        f"No Ray answers at {address} ({cause}). Give the address that `ray start --head` "
        "printed, or none to run on this machine."
    )


@cache
def _short_path(folder: str) -> str:
    """A name for the folder that leaves room for sockets. Its files stay where the user chose."""
    if len(os.fsencode(folder)) <= _LONGEST_TEMP or os.name != "posix":
        return folder
    try:
        os.makedirs(folder, exist_ok=True)
        link = Path(tempfile.mkdtemp(prefix="conflict-sched-", dir="/tmp"), "t")
        atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
        link.symlink_to(folder)
    except OSError as error:
        raise RunError(
            f"The temporary folder {folder} is too long for Ray's sockets, and no short link to it "
            f"could be made ({error}). Set TMPDIR to a path of at most {_LONGEST_TEMP} characters."
        ) from None
    return str(link)


@cache
def _private_home() -> Path:
    """A home for Ray's own processes.

    Ray asks the cloud's metadata address where it runs, unless its home holds a launcher file.
    """
    home = Path(tempfile.mkdtemp(prefix="conflict-sched-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / "token").write_text(secrets.token_hex(32))
    return home


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

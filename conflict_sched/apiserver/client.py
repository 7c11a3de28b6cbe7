"""Requests through the official client, repeated where Kubernetes' API conventions say so.

Objects stay plain JSON, since the client's own classes cost more than the server's work does.
"""

import json
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from conflict_sched.errors import InputError, RunError, suggestion

Json = dict[str, Any]
NODES, ALL_PODS = "/api/v1/nodes", "/api/v1/pods"
#: Requests that may be under way at once.
CONNECTIONS = 8
#: Seconds of silence after which a connection counts as lost.
SILENCE = 60
_PAGE = 500
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
#: A server that has just restarted forbids everything until it has read its rules again.
_WARMING_UP = 10.0


class Refusal(RunError):
    """The server's answer to a request that it would refuse again."""

    def __init__(self, code: int, status: Json) -> None:
        self.code, self.reason = code, status.get("reason", "")
        super().__init__(f"The API server answered {code}: {status.get('message', 'no reason')}")


class Closed(RunError):
    """The request was given up, because its client was closed."""


class ApiServer:
    """A client for one named context. Threads may share it."""

    def __init__(self, kubeconfig: Path | None, context: str, timeout: float) -> None:
        """`timeout` is for how many seconds a request is repeated."""
        self._client, self._timeout = _client_for(kubeconfig, context), timeout
        # Without any user and password that the address may hold.
        self.host = urlsplit(self._client.configuration.host).netloc.rpartition("@")[2]
        #: Whether it has ever answered. If not, a failure to connect suggests a wrong address.
        self.is_known = False
        self._last_outage = -math.inf
        self.closed = threading.Event()

    def close(self) -> None:
        self.closed.set()
        self._client.close()

    def request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        return self._repeat(method, path, body, query, False)

    def stream(self, path: str, **query: Any) -> Any:
        """urllib3's response to a GET, with its body unread."""
        return self._repeat("GET", path, None, query, True)

    def pages(self, path: str, **query: Any) -> Iterator[Json]:
        """The parts of a list, which are all of one instant."""
        page = self.request("GET", path, limit=_PAGE, **query)
        yield page
        while token := page["metadata"].get("continue"):
            page = self.request("GET", path, limit=_PAGE, **query, **{"continue": token})
            yield page

    def items(self, path: str, **query: Any) -> list[Json]:
        return [item for page in self.pages(path, **query) for item in page["items"]]

    def _repeat(self, method: str, path: str, body: Json | None, query: Json, streams: bool) -> Any:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        deadline, pause = time.monotonic() + self._timeout, _FIRST_PAUSE
        while not self.closed.is_set():
            asked_for = 0.0
            try:
                response = self._send(method, path, body, query)
                self.is_known = True
                if response.status < 300:
                    return response if streams else json.loads(response.data)
                refusal = Refusal(response.status, _status(response.data))
                if not self._may_pass(refusal, method):
                    raise refusal
                cause, asked_for = str(refusal), _retry_after(response)
            except (HTTPError, ApiException) as error:
                cause, self._last_outage = " ".join(str(error).split()), time.monotonic()
                if not self.is_known:
                    raise RunError(f"Cannot reach the API server at {self.host}: {cause}") from None
            except ValueError:  # its text may quote a header, and so a token
                raise RunError(
                    f"{self.host} does not answer in JSON, or the context's token is malformed."
                ) from None
            if time.monotonic() + asked_for > deadline:
                raise RunError(
                    f"The API server at {self.host} did not take a request within "
                    f"kubernetes.timeout, {self._timeout:g} s. The last try: {cause}"
                )
            self.closed.wait(max(pause, asked_for))
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise Closed("The run has stopped.")

    def _send(self, method: str, path: str, body: Json | None, query: Json) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, _, _ = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json", "Content-Type": kind},
            auth_settings=["BearerToken"],
        )
        waits = min(self._timeout, SILENCE), SILENCE
        return self._client.call_api(method, url, headers, body, _request_timeout=waits).response

    def _may_pass(self, refusal: Refusal, method: str) -> bool:
        if refusal.code in (401, 403):
            return time.monotonic() < self._last_outage + _WARMING_UP
        # A new pod can conflict with another's update of the namespace's quota.
        is_contended = method == "POST" and refusal.reason == "Conflict"
        return is_contended or refusal.code == 429 or refusal.code >= 500


def _status(data: bytes) -> Json:
    """A proxy or the server's own throttle may answer in plain text."""
    try:
        return dict(json.loads(data))
    except (ValueError, TypeError):
        return {}


def _retry_after(response: Any) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0.0


def _client_for(kubeconfig: Path | None, context: str) -> Any:
    try:
        from kubernetes import client, config
    except ImportError:
        raise InputError('Install the client: pip install "conflict_sched[kubernetes]"') from None
    file = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    settings = client.Configuration(retries=False, connection_pool_maxsize=CONNECTIONS + 2)
    try:
        merged = config.kube_config.KubeConfigMerger(file).config
        known = [str(one["name"]) for one in merged["contexts"].value]
        if context in known:
            config.load_kube_config(file, context, settings, persist_config=False)
    except Exception as error:
        # The library's own message may quote the file, and so a credential.
        raise InputError(
            f"Cannot load the context {context!r} from {file} ({type(error).__name__}). Check "
            "that the file exists and that kubectl can use it, or set kubernetes.kubeconfig."
        ) from None
    if context not in known:
        raise InputError(f"{file} has no context {context!r}. {suggestion(context, known)}")
    if urlsplit(settings.host).hostname == "127.0.0.1" and settings.proxy in getproxies().values():
        settings.proxy = None  # as kubectl does, and as a test bed needs
    try:
        return client.ApiClient(settings)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot use the proxy of the context {context!r} ({type(error).__name__}). "
            "A SOCKS proxy needs: pip install pysocks"
        ) from None

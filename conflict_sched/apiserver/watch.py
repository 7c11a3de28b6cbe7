"""Follows a collection of objects, through closed watches, expired versions and restarts."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from conflict_sched.apiserver.client import SILENCE, ApiServer, Closed, Json, Refusal

_GONE = 410
_PAUSE = 0.1


class News(NamedTuple):
    deleted: list[Json]  # these come first, and may have only their metadata
    present: list[Json]  # new or changed
    #: If `present` is the whole collection, the `time.monotonic` before it was asked for.
    listed_at: float | None = None


class Watch:
    """Tells of every object's latest state, and of the end of each object that it has told of."""

    def __init__(self, server: ApiServer, path: str, **query: Any) -> None:
        self._server, self._path, self._query = server, path, query
        self._known: dict[str, Json] = {}  # by uid, what names each object
        self._version: str | None = None
        self._response: Any = None

    def list(self) -> News:
        listed_at, present = time.monotonic(), []
        for page in self._server.pages(self._path, **self._query):
            present += page["items"]
        before, self._known = self._known, {}
        for one in present:
            self._note(one)
        self._version = page["metadata"]["resourceVersion"]
        return News([before[uid] for uid in before.keys() - self._known.keys()], present, listed_at)

    def start(self, tell: Callable[[News], None], fail: Callable[[Exception], None]) -> None:
        """Go on in a thread, from the last `list` if any, until the client is closed."""

        def follow() -> None:
            try:
                while not self._server.closed.is_set():
                    self._follow_once(tell)
                    self._server.closed.wait(_PAUSE)
            except Closed:
                pass
            except Exception as error:
                fail(error)

        threading.Thread(target=follow, daemon=True).start()

    def interrupt(self) -> None:
        """End the present request, so that the thread can see that its client is closed."""
        if self._response is not None:
            with suppress(OSError, RuntimeError, ValueError):  # it has ended already
                self._response.shutdown()

    def _follow_once(self, tell: Callable[[News], None]) -> None:
        from urllib3.exceptions import HTTPError

        try:
            if self._version is None:
                tell(self.list())
            self._response = self._server.stream(
                self._path,
                watch="true",
                resourceVersion=self._version,
                allowWatchBookmarks="true",
                timeoutSeconds=SILENCE // 2,
                **self._query,
            )
            with self._response:
                for line in _lines(self._response):
                    if not self._take(json.loads(line), tell):
                        break
        except Refusal as refusal:
            if refusal.code != _GONE:
                raise
            self._version = None
        except HTTPError:
            pass  # the next request resumes from the last version

    def _take(self, event: Json, tell: Callable[[News], None]) -> bool:
        kind, one = event["type"], event["object"]
        if kind == "ERROR":  # mostly a version that has expired. A new list mends any other too
            self._version = None
            return False
        self._version = one["metadata"]["resourceVersion"]
        if kind == "DELETED":
            self._known.pop(one["metadata"]["uid"], None)
            tell(News([one], []))
        elif kind != "BOOKMARK":
            self._note(one)
            tell(News([], [one]))
        return True

    def _note(self, one: Json) -> None:
        about = one["metadata"]
        about.pop("managedFields", None)  # half of a pod's size, and of no use here
        kept = ("uid", "name", "namespace", "labels")
        self._known[about["uid"]] = {"metadata": {key: about[key] for key in kept if key in about}}


def _lines(response: Any) -> Iterator[bytes]:
    """Each as soon as it is whole. An event that a connection breaks off in is sent again.

    urllib3's own iterator would wait to fill its buffer, if a proxy does not send in chunks.
    """
    begun = b""
    while data := response.read1(1 << 16):
        *lines, begun = (begun + data).split(b"\n")
        yield from lines

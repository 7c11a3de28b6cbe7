"""How the cell reaches a scheduler's actor: by Ray's calls, or on its own node by a socket.

A call costs its two ends over a millisecond of CPU, many times what most decisions take.
"""

import os
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

from conflict_sched.engine.actors.scheduler import FAILED
from conflict_sched.errors import RunError

#: Of one actor in one run. Without a limit, a policy that crashes its process would never end.
MAX_RESTARTS = 5


@dataclass
class Remote:
    """A scheduler's actor. Calls return at once, with something to wait on that has a `future`."""

    name: str
    actor: Any
    setup: Any  # a reference to Ray's object store
    _line: "_Line | None" = None

    def open_line(self) -> None:
        """Send requests by a Unix socket from now on, if the actor is on this node."""
        if not hasattr(socket, "AF_UNIX"):
            return
        import ray

        node = ray.get_runtime_context().get_node_id()
        # Only this user can enter the folder, and it is gone once the actor has connected.
        with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.path.join(folder, "line"))
            listener.listen()
            if self._get(self.actor.dial.remote(node, listener.getsockname())):
                serving = self.actor.serve.options(max_task_retries=0).remote()
                self._line = _Line(listener.accept()[0], serving)

    def decide(self, number: int, request: bytes) -> Any:
        if self._line is None:
            return self.actor.decide.remote(number, request)
        self._line.send(request)
        return self._line

    def recover(self, number: int, requests: list[bytes]) -> Any:
        return self.actor.recover.remote(self.setup, number, requests)

    def wait(self, awaited: Any) -> bytes | None:
        """The answer, or None if the actor has been restarted."""
        if not isinstance(awaited, _Line):
            return self._get(awaited)
        answer = awaited.receive()
        if answer == FAILED:
            self._get(awaited.serving)  # raises what the actor did
        if answer is None:
            # Ray's calls find the actor wherever it comes back.
            self._line = None
        return answer

    def _get(self, awaited: Any) -> Any:
        import ray

        try:
            return ray.get(awaited)
        except ray.exceptions.RayActorError as error:
            raise RunError(
                f"The actor of scheduler {self.name} died, and up to {MAX_RESTARTS} restarts did "
                "not bring it back. Its policy may be ending the process, or memory may be short."
            ) from error


class _Line:
    """The cell's end of a socket. `serving` is the actor's call that answers at the other."""

    def __init__(self, end: socket.socket, serving: Any) -> None:
        self._end, self.serving = end, serving
        self._messages = Connection(os.dup(end.fileno()))
        self._watcher = ThreadPoolExecutor(1)
        # A process that the policy forked can hold the other end open after the actor's death.
        serving.future().add_done_callback(lambda _: self._hang_up())

    def send(self, request: bytes) -> None:
        with suppress(OSError):  # `receive` will notice too
            self._messages.send_bytes(request)

    def future(self) -> Future[bool]:
        """Done when `receive` need not wait."""
        return self._watcher.submit(self._messages.poll, None)

    def receive(self) -> bytes | None:
        try:
            return self._messages.recv_bytes()
        except (EOFError, OSError):
            self._hang_up()
            return None

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)

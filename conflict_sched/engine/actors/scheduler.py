"""A scheduler's actor: its policies, and its own replica of the cell."""

import pickle
import time
from contextlib import suppress
from multiprocessing.connection import Client, Connection

from conflict_sched import progress
from conflict_sched.compiled.kernels import entry
from conflict_sched.engine.actors.messages import Questions, write_answer
from conflict_sched.scenario import pickling
from conflict_sched.schedulers.deciding import decide
from conflict_sched.schedulers.decision import BOTH, NOTHING, SIZE, decision_time
from conflict_sched.simulation.setup import Setup

#: Sent in place of an answer when the decision has raised.
FAILED = b""


class SchedulerActor:
    """Questions are numbered from 0. One that is delivered twice is decided once."""

    def __init__(self, index: int) -> None:
        self._index, self._ready = index, False
        self._next, self._answer = 0, b""
        self._line: Connection | None = None

    def prepare(self, packed: bytes) -> None:
        """Not part of the constructor, whose errors Ray buries and whose arguments it may lose."""
        if self._ready:
            return
        progress.enabled = False
        setup: Setup = pickle.loads(packed)
        replicas = setup.new_cell(), setup.new_board(), setup.new_running()
        self._scheduler = setup.new_scheduler(self._index, *replicas, {})
        self._requests = Questions(self._scheduler.decision, setup.published)
        self._decide = entry(decide)
        self._speed = setup.scenario.live.speed if setup.scenario.run.races else None
        self._ready = True

    def dial(self, node: str, path: str) -> bool:
        """Connect to the cell's socket, if the cell's node is this one."""
        import ray

        if self._ready and node == ray.get_runtime_context().get_node_id():
            # Containers of one node need not share a temporary folder.
            with suppress(OSError):
                self._line = Client(path, "AF_UNIX")
        return self._line is not None

    def serve(self) -> None:
        """Answer on the socket until the cell hangs up. After a restart there is no socket."""
        while self._line is not None:
            try:
                request = self._line.recv_bytes()
            except (EOFError, OSError):
                return
            try:
                self.decide(self._next, request)
            except Exception:
                self._line.send_bytes(FAILED)
                raise
            self._line.send_bytes(self._answer)

    def decide(self, number: int, request: bytes) -> bytes | None:
        """The answer, or None if a restart has lost the requests before this one."""
        if self._ready and number == self._next:
            began = time.perf_counter()
            self._work_out(request)
            if self._speed is not None and self._scheduler.decision.question in (BOTH, SIZE):
                self._wait_out(began, self._speed)
        return self._answer if number == self._next - 1 else None

    def recover(self, packed: bytes, number: int, requests: list[bytes]) -> bytes:
        """Answer the last of some requests, which has this number, after going through the rest.

        Deciding them all again puts random streams and policies' own state back as they were.
        """
        self.prepare(packed)
        first = number + 1 - len(requests)
        self._next = max(self._next, first)
        for request in requests[self._next - first :]:
            self._work_out(request)
        return self._answer

    def _work_out(self, request: bytes) -> None:
        self._requests.read(request)
        self._decide(self._scheduler)
        if self._scheduler.decision.question == NOTHING:
            self._answer = self._packed_policies()
        else:
            self._answer = pickle.dumps(tuple(write_answer(self._scheduler.decision)))
        self._next += 1

    def _packed_policies(self) -> bytes:
        """The user's own objects, or else why they cannot be sent."""
        try:
            return pickling.dumps(self._scheduler.own)
        except Exception as error:
            return pickle.dumps(repr(error))

    def _wait_out(self, began: float, speed: float) -> None:
        """On the wall clock, a decision takes at least as long as the scenario says."""
        decision = self._scheduler.decision
        seconds = decision_time(decision.jobs, decision.job, decision.wanted) / speed
        time.sleep(max(began + seconds - time.perf_counter(), 0.0))

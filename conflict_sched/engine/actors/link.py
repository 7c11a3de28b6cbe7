"""The cell's exchange with one scheduler's actor, which outlasts that actor's restarts."""

import pickle
from collections.abc import Mapping
from typing import Any

from conflict_sched.engine.actors.messages import Answer, Questions, read_answer
from conflict_sched.engine.actors.remote import Remote
from conflict_sched.errors import RunError
from conflict_sched.schedulers.decision import NOTHING, Decision


class Link:
    """At most one request is open at a time, and its answer is taken once."""

    def __init__(
        self, remote: Remote, decision: Decision, published: Mapping[str, Any], room: int
    ) -> None:
        """`room` is how many bytes of requests to keep, in case the actor restarts."""
        self._remote, self._decision, self._room = remote, decision, room
        self._requests = Questions(decision, published)
        self._journal: list[bytes] = []
        self._number = -1
        #: What stands for the answer that is awaited, if any.
        self.awaited: Any = None
        self.bytes_sent = self.restarts = self.resets = 0

    def ask(self) -> None:
        """Send the question that the decision holds."""
        request = self._requests.write()
        self._number += 1
        self.bytes_sent += len(request)
        if self.bytes_sent <= self._room:
            self._journal.append(request)
        else:
            self._journal.clear()
        self.awaited = self._remote.decide(self._number, request)

    def collect(self) -> bool:
        """Wait for the answer and put it in the decision. Returns False if it had to ask again."""
        answer = self._remote.wait(self.awaited)
        if answer is None:
            self._recover()
            return False
        if not self.accept(answer):
            raise RunError(f"Scheduler {self._remote.name} answered a request that is not open.")
        return True

    def fetch_policies(self) -> bytes:
        """Tell the scheduler its last outcomes. Returns the user's policies, still packed."""
        self._decision.question = NOTHING
        self.ask()
        while (answer := self._remote.wait(self.awaited)) is None:
            self._recover()
        return answer

    def accept(self, message: bytes) -> bool:
        """Returns False for an answer that has been taken before, which must not commit again."""
        answer = Answer(*pickle.loads(message))
        if self.awaited is None or answer.attempt != self._decision.plan.attempt:
            return False
        read_answer(self._decision, answer)
        self.awaited = None
        return True

    def _recover(self) -> None:
        self.restarts += 1
        requests = self._journal
        if not requests:
            self.resets += 1
            self._requests.forget()
            requests = [self._requests.write()]
        self.awaited = self._remote.recover(self._number, requests)

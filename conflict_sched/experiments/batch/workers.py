"""Waiting for a Ray cluster's worker nodes: why they do not come, and when to give up."""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path

from conflict_sched.errors import RunError

log = logging.getLogger(__name__)

#: Long enough for a new instance to boot, install the package and compile it.
PATIENCE_MINUTES = 20
# The autoscaler logs each failure again with the id of its request, often without a reason.
_FAILURE = re.compile(
    r"Failed to launch \d+ node\S* of type (\S+?)(?: with request id \S+)?[:.] +(\S.*)"
)
#: The cloud's code for a refusal. The words after it may name a zone or a request, and so vary.
_CODE = re.compile(r"\((.+?)\):")
_TAIL_BYTES = 100_000


class WorkerWatch:
    """Ray's status says only that a launch failed. The cloud's reason is in the autoscaler's log.

    That log is on the head, so a driver on another node finds no reason in it.
    """

    def __init__(self, autoscaler_log: Path | None) -> None:
        self._log = autoscaler_log
        self._read_to = 0
        self._read_failures()  # those from before this sweep may have been put right since
        self._shown: set[tuple[str, str]] = set()
        self._latest_reasons: dict[str, str] = {}
        self._none_since: float | None = None

    def look(self, cores: int) -> None:
        """Report each new reason once, and raise if there have been no cores for too long."""
        for node_type, reason in self._read_failures():
            self._latest_reasons[node_type] = reason
            code = _CODE.search(reason)
            failure = (node_type, code[1] if code else reason)
            if failure not in self._shown:
                self._shown.add(failure)
                log.warning(_sentence(node_type, reason))
        if cores:
            self._none_since = None
        elif self._none_since is None:
            self._none_since = time.monotonic()
            log.warning(
                "The Ray cluster has no CPUs. Waiting up to %g minutes for a worker node.",
                PATIENCE_MINUTES,
            )
        elif time.monotonic() - self._none_since >= 60 * PATIENCE_MINUTES:
            raise RunError(
                f"The Ray cluster has had no CPUs for {PATIENCE_MINUTES:g} minutes. "
                f"{self._cause()} Its head is still up, and in a cloud costs money until you tear "
                "it down."
            )

    def _cause(self) -> str:
        if self._latest_reasons:
            return " ".join(_sentence(*failure) for failure in self._latest_reasons.items())
        return "For the cause, see `ray status` and Ray's monitor.log on the head."

    def _read_failures(self) -> list[tuple[str, str]]:
        """The node type and the reason of each failure that has been logged since the last call."""
        if self._log is None:
            return []
        with suppress(OSError), self._log.open("rb") as file:
            size = file.seek(0, 2)
            # The log is rotated when it has grown large.
            start = file.seek(
                max(self._read_to if self._read_to <= size else 0, size - _TAIL_BYTES)
            )
            lines, end, _ = file.read().rpartition(b"\n")
            self._read_to = start + len(lines + end)
            return _FAILURE.findall(lines.decode(errors="replace"))
        return []


def _sentence(node_type: str, reason: str) -> str:
    return f"Ray could not launch a node of type {node_type}: {reason.rstrip('. ')}."

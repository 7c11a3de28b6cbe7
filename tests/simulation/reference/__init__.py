"""The shared-state model of the manual in plain Python, with no code from the package.

It is slow and literal on purpose: snapshots are copies, every task has its own event, and nothing
is remembered that can be worked out again.
"""

from tests.simulation.reference.model import Job, Machine
from tests.simulation.reference.simulator import Reference

__all__ = ["Job", "Machine", "Reference"]

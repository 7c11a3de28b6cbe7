"""A built-in sizing or placement, as a part that a user's policy calls."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from conflict_sched.compiled.state import Flags, Floats
from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.policies import PLACEMENT, SIZING, look_up
from conflict_sched.scenario.policy import Part
from conflict_sched.schedulers.users.parts import Machines, Parts, Size
from conflict_sched.schedulers.users.view import Job, View

_KINDS = {one.name: "sizing" for one in SIZING} | {one.name: "placement" for one in PLACEMENT}


class builtin(Part):
    """The built-in sizing or placement of this name, to call from a policy of your own.

    It is called as your own would be, for the job being decided, and claims nothing itself.

    A run prepares for the built-ins whose names stand in your policy's code, attributes or
    parameters. If that is one placement, `nash` takes yours to pack as it does. `matching`,
    `moldable` and `pods-*` cannot be called, and none plays the placement game.

    A policy that returns its answers unchanged gives the built-in's own tables. The exception is a
    job with a `cpu_range`, which room for its least CPU wakes under any sizing of your own.

    Example:
        >>> import conflict_sched
        >>> nash = conflict_sched.builtin("nash")
        >>> def half(job, view):
        ...     return nash(job, view) / 2
    """

    def __init__(self, name: str) -> None:
        first = str(name).partition(":")[0].strip().lower()
        found = look_up(_KINDS[first], name) if first in _KINDS else None
        if found is None:
            hint = suggestion(str(name), _KINDS)
            raise InputError(f"{name!r} is not a built-in sizing or placement. {hint}")
        policy, arguments = found
        if not policy.is_part:
            raise InputError(
                f"{policy.name} cannot be a part of your own policy, since it changes what the "
                "job asks of the cell. Set it as schedulers.placement."
            )
        self.name, self.kind = policy.spelt(arguments), _KINDS[first]

    def __repr__(self) -> str:
        return f"builtin({self.name!r})"

    def __call__(self, job: Job, *arguments: Any, **options: Any) -> Any:
        """`size` or `place`, whichever it has."""
        method: Any = self.size if self.kind == "sizing" else self.place
        return method(job, *arguments, **options)

    def size(self, job: Job, view: View) -> Size:
        """Its number of containers, which has the `cpu` that it would give each."""
        return self._parts("sizing", job, view).size(self.name)

    def place(
        self, job: Job, containers: int, view: View, among: Any = None, beside: Iterable[Any] = ()
    ) -> Machines:
        """Its machines for so many containers.

        Args:
            among: The machines that it may use, as numbers or as a flag for each.
            beside: Machines that you have chosen for other containers. They are not returned.
        """
        parts = self._parts("placement", job, view)
        if operator.index(containers) < 0:
            raise ValueError(f"{self} cannot place {containers} containers")
        allowed = None if among is None else _as_flags(among, len(view.machines))
        return parts.place(self.name, min(containers, job.tasks), allowed, beside)

    def scores(self, job: Job, view: View) -> Floats:
        """Each machine's score for one container. The highest is best, and NaN is ruled out.

        `slurm` and the placements that draw have no scores.
        """
        return self._parts("placement", job, view).scores(self.name)

    def _parts(self, kind: str, job: Job, view: View) -> Parts:
        if kind != self.kind:
            raise ValueError(f"{self.name} is a {self.kind}, and not a {kind}")
        if view._parts.kind not in ("sizing", kind):
            raise ValueError(f"a {view._parts.kind} policy cannot call the {kind} {self.name}")
        if job._index != view._decision.job:
            raise ValueError(f"{self.name} can be asked only about the job being decided")
        return view._parts


def _as_flags(among: Any, machines: int) -> Flags:
    given = np.asarray(list(among) if isinstance(among, set | frozenset) else among)
    if given.dtype == bool and given.shape == (machines,):
        return given
    are_numbers = given.dtype.kind in "iu" and ((given >= 0) & (given < machines)).all()
    if given.ndim != 1 or not (are_numbers or given.size == 0):
        raise ValueError(f"among should be {machines:,} flags, or numbers below {machines:,}")
    return np.isin(np.arange(machines), given)

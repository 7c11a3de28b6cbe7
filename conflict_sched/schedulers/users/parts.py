"""Runs built-in policies for a user's policy, and leaves the decision as it found it.

What a built-in decides besides its number or its machines travels with its answer, and so takes
effect only if the user returns that.
"""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from conflict_sched.cluster.devices import GPU
from conflict_sched.compiled.kernels import Hook, call, entry, kernel
from conflict_sched.compiled.state import Flags, Floats, Ints
from conflict_sched.scenario.policies import built_in
from conflict_sched.schedulers.by_name import built_in_hook
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, Scheduler, has_room, take
from conflict_sched.schedulers.notes import PREDICTED_CONFLICTS
from conflict_sched.schedulers.placement.scoring.shortlist import SCORER, shortlist_for
from conflict_sched.schedulers.users.slots import build_slots, find_slots


class _Number(int):
    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Size(_Number):
    """A built-in's number of containers. Arithmetic on it gives a plain number."""

    cpu: float
    units: int  # of that CPU
    notes: Floats
    wait: float  # seconds for which it would put the job off, or 0
    part: str
    moment: tuple[int, int, float]


class Machine(_Number):
    """A machine's number, from a placement that also chooses the GPU."""

    devices: Hook


class Machines(list[int]):
    """A built-in's machines. Returned whole, it also chooses GPUs for claims that evict."""

    devices: Hook | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(map(int, self)),)


def moment(decision: Decision) -> tuple[int, int, float]:
    """It tells one attempt from another."""
    return decision.job, decision.attempts, decision.now


class Parts:
    """The built-ins of one policy of one scheduler. Each is built when it is first called."""

    def __init__(self, context: Context, kind: str) -> None:
        # Nothing is shared with other schedulers, as in a copy of a run their keys are out of date.
        self._context, self._decision = replace(context, common={}), context.decision
        self.slots = context.shared(build_slots)
        self.kind = kind  # of the user's policy
        self._built: dict[str, Scheduler] = {}
        self._scorers: dict[str, Hook] = {}
        #: The sizing whose size the user returned last. Its predictions are recorded.
        self._followed: str | None = None

    def size(self, name: str) -> Size:
        decision, sizing = self._decision, self._part("sizing", name).sizing
        with self._on_trial():
            size = Size(min(max(call(sizing, decision.job), 1), decision.tasks))
            size.units, size.notes = decision.plan.shape.item(0), decision.notes.copy()
            size.wait = decision.plan.wait
        size.cpu = size.units / self._context.scale.item(0)
        size.part, size.moment = name, moment(decision)
        return size

    def follow(self, name: str) -> None:
        """A sizing that plays the game also reviews attempts at which it is not called."""
        self._part("sizing", name)
        self._followed = name

    def adopt(self, answer: Any) -> None:
        """Take in the user's answer to `size`."""
        self._followed = None
        if isinstance(answer, Size) and answer.moment == moment(self._decision):
            self._decision.plan.shape[0], self._followed = answer.units, answer.part
            self._decision.notes[:], self._decision.plan.wait = answer.notes, answer.wait

    def review(self, job: int) -> int:
        """Each learns from every plan, or it would take all conflicts for a surprise."""
        notes = self._decision.notes
        for name, part in self._built.items():
            if name == self._followed:
                call(part.review, job)
            elif part.review.function:
                kept, notes[PREDICTED_CONFLICTS] = notes[PREDICTED_CONFLICTS], np.nan
                call(part.review, job)
                notes[PREDICTED_CONFLICTS] = kept
        return 0

    def place(
        self, name: str, containers: int, allowed: Flags | None, beside: Iterable[Any]
    ) -> Machines:
        decision, part = self._decision, self._part("placement", name)
        plan, taken = decision.plan, decision.taken
        chosen = machines_of(beside)
        if len(chosen) > len(plan.machines):
            raise ValueError(f"beside has {len(chosen):,} machines, more than the job has tasks")
        before = taken.copy() if allowed is not None or len(chosen) else None
        with self._on_trial():
            try:
                take_all(decision, chosen)
                if allowed is not None:  # the others count as full
                    taken += np.where(allowed, 0, self.slots_left()).astype(taken.dtype)
                decision.is_repeated |= before is not None
                decision.wanted, plan.count = containers, 0
                decision.containers = max(decision.containers, containers + len(chosen))
                if containers > 0:
                    call(part.placement, decision.job)
                found = plan.machines[: plan.count].copy()
                np.subtract.at(taken, found, 1)
            finally:
                if before is not None:
                    taken[:] = before
        if not part.devices.function:
            return Machines(found.tolist())
        machines = Machines()
        machines.devices = part.devices
        for machine in map(Machine, found.tolist()):
            machine.devices = part.devices
            machines.append(machine)
        return machines

    def scores(self, name: str) -> Floats:
        if name not in self._scorers:
            policy = built_in("placement", name)
            if policy is None or policy.draws or not policy.can_weigh:
                raise ValueError(f"{name} has no score for each machine")
            self._build("placement", name, as_scores=True)
            self._scorers[name] = self._context.common[SCORER]
        decision, shortlist = self._decision, shortlist_for(self._context)
        scores = np.full(len(decision.taken), np.nan)
        with self._on_trial():
            decision.wanted, decision.containers = 1, max(decision.containers, 1)
            call(self._scorers[name], len(scores))
        scores[shortlist.machines[: shortlist.count]] = shortlist.scores[: shortlist.count]
        return np.where(self.slots_left() > 0, scores, np.nan)

    def slots_left(self, has_taken: bool = True) -> Ints:
        """The array is only lent, until the next call."""
        return self.slots.rows[entry(find_slots)(self.slots, self._decision, has_taken)]

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        decision, plan = self._decision, self._decision.plan
        numbers = decision.containers, decision.wanted, decision.is_repeated, plan.count
        cpu, wait, notes, plan.count = plan.shape[0], plan.wait, decision.notes.copy(), 0
        try:
            yield
        finally:
            decision.containers, decision.wanted, decision.is_repeated, plan.count = numbers
            plan.shape[0], plan.wait, decision.notes[:] = cpu, wait, notes

    def _part(self, kind: str, name: str) -> Scheduler:
        if name not in self._built:
            self._built[name] = self._build(kind, name)
        return self._built[name]

    def _build(self, kind: str, name: str, as_scores: bool = False) -> Scheduler:
        """It has a scheduler of its own, for the further hooks that a builder may set."""
        part = Scheduler(decision=self._decision, own={})
        context = replace(self._context, scheduler=part).for_sizing()
        if kind == "placement":
            self._check_provided(name)
            context = replace(context, placement=name)
        setattr(part, kind, built_in_hook(context, kind, name, as_scores))
        return part

    def _check_provided(self, name: str) -> None:
        policy, settings = built_in("placement", name), self._context.settings
        assert policy is not None
        needs = policy.counts or policy.reads_running or policy.reads_stand_ins
        needs |= policy.reads_devices and GPU in self._context.resources
        if needs and policy not in settings.built_ins("placement"):
            raise ValueError(
                f"the run must prepare for {name}, and did not find that name in the policy. "
                f'Write builtin("{name}") in its code, or give the name as a parameter'
            )


def machines_of(answer: Iterable[Any]) -> Ints:
    """Of a placement's answer, in which a machine may be paired with its GPUs."""
    if isinstance(answer, np.ndarray) and answer.ndim == 1 and answer.dtype.kind in "iu":
        return answer.astype(np.int64)
    machines = (one[0] if isinstance(one, tuple) else one for one in answer)
    return np.fromiter(map(operator.index, machines), np.int64)


def take_all(decision: Decision, machines: Ints) -> None:
    taken = entry(take_in_turn)(decision, machines)
    if taken < len(machines):
        raise ValueError(f"machine {machines[taken]} has no room for it; see view.slots")


@kernel
def take_in_turn(decision: Decision, machines: Ints) -> int:
    """It stops at a machine that has no room. Returns how many it took."""
    for machine in machines:
        if not (0 <= machine < decision.taken.size and has_room(decision, machine)):
            break
        take(decision, machine)
    return decision.plan.count

"""A scheduler that backfills has a view of its own, in which its queue hides the room it keeps."""

from conflict_sched.cluster.cell import Cell, catch_up, copy_machine, touch
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Int32s
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.state import SchedulerState


class Withheld(Table):
    """The machines of which a scheduler's view shows less than its snapshot has."""

    machine: Int32s
    seen: int  # changes of the snapshot


@kernel
def show_all(withheld: Withheld, scheduler: SchedulerState) -> None:
    view = scheduler.decision.cell
    for machine in withheld.machine[: withheld.count]:
        copy_machine(view, scheduler.snapshot, machine + 0)
    withheld.count, withheld.seen = 0, catch_up(view, scheduler.snapshot, withheld.seen)


@inline
def withhold(withheld: Withheld, view: Cell, machine: int) -> None:
    """The caller has lowered what the view has free there."""
    row = append(withheld, 1)
    withheld.machine[row] = machine
    touch(view, machine)

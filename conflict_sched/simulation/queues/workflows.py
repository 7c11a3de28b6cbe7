"""`critical-path` and `least-work`. Without workflows, each job counts as one."""

from conflict_sched.compiled.kernels import hook
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.schedulers.jobs import PATH_LEFT, WORK_LEFT
from conflict_sched.simulation.core.state import Discipline, Run
from conflict_sched.simulation.setup import Setup


class _Left(State):
    run: Run
    # These are empty without workflows.
    workflow: Ints
    path: Floats
    work: Floats


def by_workflow(run: Run, setup: Setup, by_path: bool) -> Discipline:
    """A job keeps the rank that it has as it joins the queue, until its next attempt."""
    left = _Left(run=run)
    if (graph := setup.workload.graph) is not None:
        left.workflow = graph.workflow
        left.path, left.work = setup.published[PATH_LEFT], setup.published[WORK_LEFT]
    return Discipline(is_ranked=True, admit=hook(_by_path if by_path else _by_work, left))


def _by_path(left: _Left, job: int) -> int:
    left.run.ranks.rank[job] = -(left.path if left.path.size > 0 else left.run.jobs.estimate)[job]
    return 0


def _by_work(left: _Left, job: int) -> int:
    jobs, rank = left.run.jobs, left.run.ranks.rank
    is_stage = left.work.size > 0
    rank[job] = left.work[left.workflow[job]] if is_stage else jobs.estimate[job] * jobs.tasks[job]
    return 0

"""Jobs in stages: each is blocked until its parents have finished, and ends if one cannot."""

import numpy as np

from conflict_sched.compiled.kernels import hook, kernel
from conflict_sched.compiled.state import Ints, State
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import close_job, has_ended
from conflict_sched.simulation.core.notices import ARRIVED, CLOSED, observe
from conflict_sched.simulation.core.queue import make_ready
from conflict_sched.simulation.core.state import Run
from conflict_sched.workload.model.graph import Graph


class _Stages(State):
    run: Run
    first_child: Ints
    children: Ints
    #: The first `count` have ended unfinished, and their children have yet to. Ending those from
    #: within the notice would go a call deeper for each stage of a chain.
    unfinished: Ints
    count: int
    is_ending: bool
    cause: Ints  # for each job, an ancestor that has ended unfinished, or NONE


def install_stages(run: Run, graph: Graph) -> None:
    jobs = len(graph.workflow)
    run.progress.awaited = np.diff(graph.first_parent)
    run.progress.follows = np.full(jobs, NONE)
    run.sleep.to_grow = run.work.pull and not run.work.elastic  # see `waking`
    state = _Stages(
        run=run,
        first_child=graph.first_child,
        children=graph.children,
        cause=np.full(jobs, NONE),
        unfinished=np.empty(jobs, np.int64),
    )
    observe(run, (ARRIVED, CLOSED), hook(_hear, state))


def _hear(stages: _Stages, kind: int, job: int) -> int:
    run = stages.run
    if kind == ARRIVED:
        _end_with_ancestor(stages, job)
    elif run.progress.status[job] == FINISHED:
        for child in stages.children[stages.first_child[job] : stages.first_child[job + 1]]:
            run.progress.awaited[child] -= 1
            if (
                run.progress.awaited[child] == 0
                and child < run.arrived
                and not has_ended(run, child)
            ):
                make_ready(run, child)
    else:
        stages.unfinished[stages.count] = job
        stages.count += 1
        if not stages.is_ending:
            _end_those_after(stages)
    return 0


@kernel
def _end_those_after(stages: _Stages) -> None:
    run, follows, stages.is_ending = stages.run, stages.run.progress.follows, True
    while stages.count > 0:
        stages.count -= 1
        job = stages.unfinished[stages.count]
        for child in stages.children[stages.first_child[job] : stages.first_child[job + 1]]:
            if stages.cause[child] == NONE and not has_ended(run, child):
                stages.cause[child] = job if follows[job] == NONE else follows[job]
                if child < run.arrived:
                    _end_with_ancestor(stages, child)
    stages.is_ending = False


@kernel
def _end_with_ancestor(stages: _Stages, job: int) -> None:
    run, cause = stages.run, stages.cause[job]
    if cause != NONE:
        run.progress.follows[job] = cause
        close_job(run, job, run.progress.ending[cause] + 0)

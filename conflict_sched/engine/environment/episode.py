"""One run, stepped from one agent's choice of size to the next."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conflict_sched.compiled.kernels import entry, hook
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.engine.environment.observation import FEATURES, fill_observation
from conflict_sched.engine.result import Result
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.decision import set_size
from conflict_sched.schedulers.users.view import View
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import ARRIVED, CLEARED, CLOSED, ENQUEUED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.model.graph import Graph
from conflict_sched.workload.model.workload import Workload


class _Accounts(State):
    """Each scheduler's cost so far is `settled`, plus the time that its open jobs have spent."""

    run: Run
    counts: Flags  # of each job: it is measured, and has been ready
    measured: Flags  # of each job: it is past the warm-up
    settled: Floats
    open_jobs: Floats
    submitted: Floats  # the sum of those jobs' times
    paid: Floats  # as rewards
    features: Floats


class _Workflows(State):
    """A workflow is open from its first stage's submission until its last stage ends."""

    accounts: _Accounts
    workflow: Ints  # of each job
    first_member: Ints  # of each workflow
    members: Ints
    left: Ints  # of each workflow, the stages that have not ended
    scheduler: Ints  # of each job, as its workflow opened


class Episode:
    def __init__(self, scenario: Scenario, workload: Workload, agents: Mapping[str, int]) -> None:
        self.simulation = Simulation(scenario, workload, learners=agents)
        self.run = run = self.simulation.run
        self.names = self.simulation.setup.names
        self._accounts = accounts = _Accounts(
            run=run,
            counts=np.zeros(len(workload.jobs)),
            measured=workload.measured(scenario.workload.warmup),
            features=np.zeros(len(FEATURES)),
            **{n: np.zeros(len(self.names)) for n in ("settled", "open_jobs", "submitted", "paid")},
        )
        if workload.graph is None:
            observe(run, (ENQUEUED, CLOSED, CLEARED), hook(_hear, accounts))
        else:
            workflows = _workflows(accounts, workload.graph)
            observe(run, (ARRIVED, CLOSED, CLEARED), hook(_hear_of_stage, workflows))
        self.features = accounts.features
        self._pay = entry(_observe_and_pay)
        self.decisions = [state.decision for state in run.schedulers]
        self._views: dict[int, View] = {}
        self.result: Result | None = None

    def go_on(self) -> int:
        """Run to the next choice. Returns its scheduler, or NONE once the run has ended."""
        self.simulation.advance()
        scheduler = self.run.asked
        if scheduler == NONE:
            self.result = Result(**vars(self.simulation.result()))
            settings = self.result.scenario["schedulers"]
            for name in self.simulation.setup.learners:
                settings["each"].get(name, settings)["sizing"] = "environment:agent"
        return scheduler

    def choose(self, scheduler: int, containers: int) -> None:
        """With the size given, the loop has the scheduler's own placement do the rest."""
        set_size(self.decisions[scheduler], containers)

    def view(self, scheduler: int) -> View:
        """It is kept, so that it reads only what has changed since the last turn."""
        if scheduler not in self._views:
            state = self.run.schedulers[scheduler]
            context = self.simulation.setup.context(state.policies, {})
            self._views[scheduler] = View(replace(context, published=state.published), "sizing")
        return self._views[scheduler]

    def reward(self, scheduler: int) -> float:
        """Minus the cost since the last reward. If it is being asked, this fills `features`."""
        return self._pay(self._accounts, scheduler)


def _hear(accounts: _Accounts, kind: int, job: int) -> int:
    run = accounts.run
    scheduler, submit = run.jobs.scheduler[job], run.progress.ready[job]
    if kind == ENQUEUED and accounts.measured[job] and not accounts.counts[job]:
        accounts.counts[job] = True
        accounts.open_jobs[scheduler] += 1
        accounts.submitted[scheduler] += submit
    elif kind == CLOSED and accounts.counts[job]:
        accounts.open_jobs[scheduler] -= 1
        accounts.submitted[scheduler] -= submit
        accounts.settled[scheduler] += run.now - submit
    elif kind == CLEARED and accounts.counts[job]:
        accounts.settled[scheduler] += run.charge[job]
    return 0


def _workflows(accounts: _Accounts, graph: Graph) -> _Workflows:
    stages = np.bincount(graph.workflow)
    return _Workflows(
        accounts=accounts,
        workflow=graph.workflow,
        first_member=np.cumsum([0, *stages]),
        members=np.argsort(graph.workflow, kind="stable"),
        left=stages,
        scheduler=np.zeros(len(graph.workflow), np.int64),
    )


def _hear_of_stage(workflows: _Workflows, kind: int, job: int) -> int:
    """Schedulers share a workflow as they share its stages, as they do in the summary."""
    accounts, workflow, first = workflows.accounts, workflows.workflow[job], workflows.first_member
    if not accounts.measured[job]:
        return 0
    run, members = accounts.run, workflows.members[first[workflow] : first[workflow + 1]]
    share, submit = 1 / members.size, run.jobs.submit[members[0]]
    if not accounts.counts[job]:
        for stage in members:
            scheduler = workflows.scheduler[stage] = run.jobs.scheduler[stage]
            accounts.counts[stage] = True
            accounts.open_jobs[scheduler] += share
            accounts.submitted[scheduler] += share * submit
    if kind == CLEARED:
        accounts.settled[run.jobs.scheduler[job]] += run.charge[job]
    elif kind == CLOSED:
        workflows.left[workflow] -= 1
        if workflows.left[workflow] == 0:
            for stage in members:
                scheduler = workflows.scheduler[stage]
                accounts.open_jobs[scheduler] -= share
                accounts.submitted[scheduler] -= share * submit
                accounts.settled[scheduler] += share * (run.now - submit)
    return 0


def _observe_and_pay(accounts: _Accounts, scheduler: int) -> float:
    run = accounts.run
    if run.asked == scheduler:
        fill_observation(run.schedulers[scheduler].decision, accounts.features)
    cost = accounts.settled[scheduler]
    if accounts.open_jobs[scheduler] > 0:
        cost += accounts.open_jobs[scheduler] * run.now - accounts.submitted[scheduler]
    reward, accounts.paid[scheduler] = accounts.paid[scheduler] - cost, cost
    return reward

"""The `pods-` placements. Their claims come with a booking, for a span of time."""

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.network.paths import Router
from conflict_sched.commit.bookings.model import GROUPS, Model, build_model
from conflict_sched.commit.bookings.plans import propose
from conflict_sched.compiled.kernels import Hook, python_hook
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import BOTH, decision_time
from conflict_sched.schedulers.placement.pods.admission import PodPlanner
from conflict_sched.schedulers.placement.pods.hosts import HostChooser, ranking
from conflict_sched.seeds import generator


def pods(context: Context) -> Hook:
    decision, commit = context.decision, context.scenario.commit
    model, router = _shared(context)
    model = model.seen_in(context.published)
    online = context.scenario.pods.admission == "online"
    planner = PodPlanner(model.hosts, model.edges, _chooser(context, model), router, online)

    def place(job: int) -> int:
        jobs, cell = decision.jobs, decision.cell
        # A scheduler that is asked for the machines alone has already spent its decision time.
        deciding = decision_time(jobs, job, decision.wanted) if decision.question == BOTH else 0.0
        arrival = float(decision.now + deciding + commit.lag + commit.service_time)
        allowed, up = cell.allowed[jobs.constraint[job]], cell.free[:, 0] != DOWN
        propose(decision.plan, planner.plan(model.demands.of(job), allowed, up, arrival))
        return 0

    return python_hook(place)


def _shared(context: Context) -> tuple[Model, Router]:
    if Model not in context.common:
        capacity = context.decision.cell.capacity
        model = build_model(
            context.scenario, context.workload, capacity, context.scale, context.published
        )
        context.common[Model] = model, Router(model.network)
    return context.common[Model]


def _chooser(context: Context, model: Model) -> HostChooser:
    scenario, method = context.scenario, context.settings.placement.removeprefix("pods-")
    return HostChooser(
        rank=ranking(method, scenario, context.workload.resources, model.scale),
        groups=context.published.get(GROUPS),
        stepping=scenario.pods.grant == "step",
        top=scenario.ranking.top,
        random=generator(scenario.seed, "pods", context.decision.scheduler),
    )

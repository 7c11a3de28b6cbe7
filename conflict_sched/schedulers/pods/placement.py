"""The `pods-` placements. They claim nothing directly: the plan travels as the payload."""

from conflict_sched.cluster.routing import Router
from conflict_sched.compiled.kernels import Hook, python_hook
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.schedulers.pods.admission import Planner
from conflict_sched.schedulers.pods.hosts import HostChooser, ranking
from conflict_sched.schedulers.pods.model import GROUPS, Model, build_model
from conflict_sched.schedulers.pods.plans import encode
from conflict_sched.schedulers.site import Site
from conflict_sched.schedulers.sizing import maximum
from conflict_sched.seeds import generator


def pods(site: Site) -> Hook:
    decision, service_time = site.decision, site.scenario.commit.service_time
    model, router = _shared(site)
    online = site.scenario.pods.admission == "online"
    planner = Planner(model.hosts, model.edges, _chooser(site, model), router, online)
    site.scheduler.sizing = maximum(site)  # a job is all of its pods, or nothing

    def place(job: int) -> int:
        jobs, plan = decision.jobs, decision.plan
        arrival = decision.now + decision_time(jobs, job, decision.wanted) + service_time
        allowed = decision.cell.allowed[jobs.constraint[job]]
        plan.extra = encode(planner.plan(model.demands.of(job), allowed, float(arrival)))
        plan.extra_count = len(plan.extra)
        return 0

    return python_hook(place)


def _shared(site: Site) -> tuple[Model, Router]:
    if Model not in site.common:
        capacity = site.decision.cell.capacity
        model = build_model(site.scenario.pods, site.workload, capacity, site.scale, site.ledgers)
        site.common[Model] = model, Router(model.network)
    return site.common[Model]


def _chooser(site: Site, model: Model) -> HostChooser:
    scenario, method = site.scenario, site.settings.placement.removeprefix("pods-")
    return HostChooser(
        rank=ranking(method, scenario, site.workload.resources, model.scale),
        groups=site.ledgers.get(GROUPS),
        stepping=scenario.pods.grant == "step",
        top=scenario.ranking.top,
        random=generator(scenario.seed, "pods", site.decision.scheduler),
    )

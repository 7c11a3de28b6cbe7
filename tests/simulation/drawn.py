"""Scenarios drawn over every key of the model, every column and every kind of answer."""

import os
import random

import numpy as np

from conflict_sched import Later, builtin
from conflict_sched.errors import InputError
from conflict_sched.scenario.combinations import check_support
from conflict_sched.scenario.defaults import OPTIONAL, SYSTEMS
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.scenario.policies import PLACEMENT
from tests.simulation.cells import ARCHITECTURES, PROBING, draw_case, draw_events


def puts_off(job, view):
    """Also between attempts that give a size, so that an elastic job is put off as it runs."""
    return Later(view.random.choice([0.5, 5, 90])) if view.attempts % 3 == 0 else job.tasks


def chooses_cpu(job, view):
    low, high = job.cpu_range
    return job.tasks / 2, {"cpu": view.random.choice([low, (low + high) / 2, high])}


class Halving:
    """Reads the whole view, and halves its request after each conflict."""

    share = 1.0

    def size(self, job, view):
        due, used = view.releases(1e9), view.used
        assert all(amount >= 0 for amount in (*due.values(), *used.values()))
        return self.share * view.tasks_left + view.held

    def observe(self, outcome):
        self.share = self.share / 2 if outcome.conflicts else 1.0


def last_fit(job, containers, view):
    slots = np.minimum(view.slots, containers)
    return np.repeat(np.arange(len(slots)), slots)[::-1][:containers]


def declines_at_times(job, containers, view):
    return last_fit(job, containers, view)[: containers // 2 if view.attempts % 2 == 0 else None]


def half_of_nash(job, view):
    return builtin("nash")(job, view) / 2


class Avoiding:
    """Wraps two placements, and keeps off the machines where it last lost claims, if it can."""

    lost = ()

    def place(self, job, containers, view):
        others = [machine for machine in range(len(view.slots)) if machine not in self.lost]
        chosen = builtin("fgd")(job, containers, view, among=others)
        return chosen + builtin("nomad")(job, containers - len(chosen), view, beside=chosen)

    def observe(self, outcome):
        assert len(outcome.lost_claims) == outcome.conflicts
        self.lost = {claim.machine for claim in outcome.lost_claims}


def newest_first(job, count, view):
    return [one for one in reversed(view.containers) if one.job.priority < job.priority]


SIZINGS = ["max", "max", "min", "fraction:0.4", "cap:3", "global-cap:0.75", "relative:2"]
SIZINGS += ["root:1.5", "free:0.3", "patient:0.5", "nash", "best-response", "solo"]
SIZINGS += [puts_off, puts_off, chooses_cpu, chooses_cpu, Halving]
SIMPLE = ["random", "first-fit", "best-fit", "worst-fit", "omega", last_fit, declines_at_times]
OF_SYSTEMS = [p.name for p in PLACEMENT if p.name.startswith(("kubernetes", "nomad"))]
PLACEMENTS = 3 * SIMPLE + [
    policy.usage.replace(":T", ":1.5")
    for policy in PLACEMENT
    if policy.name not in (*OF_SYSTEMS, "fgd")
]


class MeanSoFar:
    def fit(self, jobs, seconds):
        self.mean = seconds.mean()

    def predict(self, jobs):
        return np.full(len(jobs), self.mean)


def lower_once_settled(job, count, view):
    """Time alone gives it victims, and it names them in any order."""
    lower = [one for one in view.containers if one.job.priority < job.priority]
    settled = [one for one in lower if view.now - one.start_time >= 1]
    return sorted(settled, key=lambda _: view.random.random())


def widest(job, now):
    return -job.tasks


#: The values drawn for each key, besides those of `cells.draw_case`. None leaves the default.
CHOICES = {
    "seed": range(100),
    "cluster.background": [None, None, None, 0.25],
    "schedulers.refresh": [None, None, 0.5, 7.0, 100.0],
    "schedulers.queue": [None] * 4
    + ["fcfs", "easy", "easy", "backfill", "backfill", "priority", "shortest", "fair", widest],
    "commit.preempt": [None] * 6 + ["borg", "kubernetes", "fair", newest_first, lower_once_settled],
    "commit.production_priority": [2, 3],
    "jobs.elastic": [None, None, None, True],
    "commit.price": [None, None, "congestion"],
    "schedulers.sync": [None, "partitioned"],
    "schedulers.estimate_scale": [None, None, None, 0.5],
    "probes.ratio": [None, 0.5, 1.0, 3.5],
    "probes.minimum": [None, 1, 5],
    "probes.delay": [None, 0.0, 0.5],
    "probes.cutoff": [None, 0.0, 3.0],
    "probes.reserved": [None, 0],
    "probes.replacement": [None, True, False],
    "probes.binding": [None, None, "batch", "per-task", "random"],
    "schedulers.toll": [None, 1.0],
    "schedulers.batch": [None, 1, 2],
    "commit.service_time": [None, None, 0.5, 4.0],
    "commit.offer_interval": [None, 0.25, 5.0, 60.0, 70.0, 500.0],
    "commit.offer_time": [0.0, 0.5, 3.0],
    "commit.min_offer_cpu": [None, None, 3.0, 100.0],
    "commit.jobs_per_offer": [None, None, 1, 2],
    "commit.duplicate_after": [None, 0.0, 1.0],
    "ranking.top": [None, 3],
    "ranking.costs": [None, ["memory"]],
    "ranking.subtract_request": [None, True],
    "ranking.dics_weights": [None, [0.4, 0.3, 0.1, 0.1, 0.1]],
    "ranking.rccs_groups": [None, 1, 2],
    "ranking.mismatch_slowdown": [None, 1.0],
    "ranking.require_node_label": [None, True],
    "moldable.core": [None, 0.5],
    "moldable.max_cores": [None, 2],
    "moldable.serial_fraction": [None, 0.25],
    "predictor.model": [None] * 7 + [MeanSoFar],
    "predictor.prior": [None, 2.0],
    "pods.queue": [None, None, "spf", "sqfmin", "sqfmax", "safmin", "safmax", "sdafmin"],
    "pods.admission": [None, "offline", "offline"],
    "pods.grant": [None, "step"],
    "pods.clustering": [None, "none"],
    "pods.inflation": [None, 3.0],
    "pods.topology": [None, "bcube", "dcell"],
    "pods.size": [4],
    "schedulers.system": [None] * 8 + ["batch", "slurm"],
    "schedulers.half_life": [None, None, 20.0],
    "slurm.sched_interval": [None, 0.0, 7.0],
    "slurm.batch_sched_delay": [None, 0.0],
    "slurm.default_queue_depth": [None, 0, 2],
    "slurm.bf_interval": [None, 0.0, 2.0],
    "slurm.bf_max_job_test": [None, None, 0, 3],
    "slurm.bf_window": [None, 5.0],
    "slurm.bf_resolution": [None, 0.0, 1.0],
    "slurm.tick": [None, 0.0],
    "slurm.cleanup": [None, 0.0, 2.0],
    "slurm.age_weight": [None, 1.0],
    "slurm.max_age": [None, 10.0],
}
#: These have a stream of their own, so that a seed that once found a fault keeps its other values.
RACES = {
    "commit.lag": [None, None, 0.25, 2.0, 30.0],
    "commit.candidates": [None, None, 2, 4],
    "commit.retry_delay": [None, None, 0.0, 3.0],
    "schedulers.shared_queue": [None, None, True],
    "schedulers.system": [None] * 12 + ["kubernetes", "nomad"],
    "schedulers.placement": [None] * 4 * len(OF_SYSTEMS) + OF_SYSTEMS,
}
#: Likewise, for the cases in which jobs share GPUs. Those are this share of all.
SHARING = float(os.environ.get("DRAWN_SHARING", 0.3))
SHARES = {
    "schedulers.placement": [None, None, "fgd"],
    "ranking.typical": [None, "workload"],
    "jobs.drop": [None] * 7 + [True],
}
#: Likewise.
GAMES = {
    "schedulers.placement_game": [None, True],
    "jobs.startup": [None, None, 0.7, 6.0],
    "schedulers.queue": [None] * 6 + ["critical-path", "least-work"],
}
#: Likewise.
PARTS = {"schedulers.sizing": [None, half_of_nash], "schedulers.placement": [None, Avoiding]}
QUOTAS = {
    "quota.enforce": [None] * 9 + [False],
    "quota.period": [None, 0.0, 10.0, 60.0],
    "quota.work_conserving": [None, True],
    "quota.default.cpu_hours": [None, 0.01, 1.0, 50.0],
    "quota.default.memory_hours": [None, None, 0.05, 50.0],
    "quota.default.cpu_share": [None, 0.3, 0.6],
    "quota.default.memory_share": [None, None, 0.3],
    "quota.default.job_share": [None, 0.2, 0.5],
    "quota.owners.c.weight": [None, None, 3],
    "quota.owners.a.memory_share": [None, None, 0.3],
    "quota.owners.b.cpu_share": [None, None, 0.6],
}
#: Keys that other code here draws, or that only choose the inputs, the engine or the device.
ELSEWHERE = (
    *("format_version", "workload", "run", "live", "failures", "commit.architecture"),
    "kubernetes",  # tests/engine/test_pod_race.py draws what a cluster does
    *(f"cluster.{key}" for key in ("machines", "cpu", "memory", "resources", "machines_file")),
    *(
        "cluster.share",
        "cluster.mix",
        "schedulers.count",
        "schedulers.job_class",
        "schedulers.each",
    ),
    "schedulers.parameters",
    *(f"ranking.{key}" for key in ("preset", "weights", "pairwise", "weights_file", "links")),
    "ranking.typical_file",
    *("ranking.device", "schedulers.partition", "quota.owners", "quota.default.weight"),
    *("predictor.history", "predictor.online", "pods.level", "pods.edge_bandwidth"),
)


def draw_scenario(seed, architecture=None):
    case, draw = draw_case(f"case {seed}", PLACEMENTS, SIZINGS), random.Random(f"keys {seed}")
    architectures = [architecture] if architecture else ["shared", *ARCHITECTURES, *PROBING]
    choices = {"commit.architecture": architectures} | CHOICES
    choices[f"schedulers.each.{case.jobs[0]['scheduler']}.partition"] = [None, None, 1.2]
    if draw.random() < 0.25:
        _add_backlog(case, draw)
    if draw.random() < 0.3:
        choices |= QUOTAS
    if case.jobs[-1]["submit_time"] > case.jobs[0]["submit_time"]:
        choices["workload.warmup"] = [None, 0.25]
    _add_job_columns(case, draw)
    _add_machine_columns(case, draw)
    _add_slurms_columns(case, random.Random(f"nodes {seed}"))
    absent = tuple(f"quota.owners.{o}." for o in {*"abc"} - {job["owner"] for job in case.jobs})
    choices = {key: values for key, values in choices.items() if not key.startswith(absent)}
    choices |= _failures(case, draw)
    drawn = {key: draw.choice(values) for key, values in choices.items()}
    if "moldable" in case.settings.values():  # which would need a history to learn from
        drawn["predictor.model"] = None
    if draw.random() < 0.5:
        del case.settings["jobs.retry"]
    if draw.random() < 0.2:  # so that a decision outlasts its rivals' longest back-off
        case.settings["schedulers.container_time"] = draw.choice([1.0, 8.0, 25.0])
    if draw.random() < 0.1:
        drawn[f"schedulers.each.{case.jobs[-1]['scheduler']}.queue"] = draw.choice(["easy", "fair"])
    settings, own = drawn | case.settings, random.Random(f"races {seed}")
    if own.random() < 0.5:
        settings |= _some_of(RACES, own)
        _add_pods_columns(case, own)
    if (own := random.Random(f"shares {seed}")).random() < SHARING:
        settings |= _some_of(SHARES, own)
        _share_gpus(case, own)
    if (own := random.Random(f"stages {seed}")).random() < 0.4:
        settings |= _some_of(GAMES, own)
        add_stages(case, own)
        settings.pop("workload.warmup", None)  # it could take in every workflow
    if (own := random.Random(f"expiry {seed}")).random() < 0.25:
        after = [np.nan, np.nan, 0, 1, 5, 40, 1e5]
        case.jobs = [job | {"expires": job["submit_time"] + own.choice(after)} for job in case.jobs]
    own = random.Random(f"parts keep {seed}")
    if own.random() < 0.08 and not books(settings.get("schedulers.placement")):
        settings |= _some_of(PARTS, own)
    if settings.get("commit.preempt") == "fair" and len({job["owner"] for job in case.jobs}) == 1:
        settings.pop("schedulers.shared_queue", None)
    case.settings = _combinable(_with_rivals(settings, case.jobs))
    _drop_columns(case, draw)
    if draw.random() < 0.15:  # it keeps every job, since the checks go through them all
        case.settings["workload.where.tasks"] = sorted({job["tasks"] for job in case.jobs})
    return case


def _some_of(choices, draw):
    return {key: one for key, values in choices.items() if (one := draw.choice(values)) is not None}


def _share_gpus(case, draw):
    """The shares are exact in binary, and many leave a piece of a device that few others fit."""
    for machine in case.machines:
        machine["gpu"] = draw.choice([0, 1, 2, 2, 2.5, 4])
        machine["cpu"] *= draw.choice([1, 4])
        machine["memory"] *= 4
    asked = draw.choice([[0, 0.125, 0.375, 0.625, 0.625, 0.75, 1, 2]] * 5 + [[0, 1, 2]])
    case.jobs = [job | {"gpu": draw.choice(asked)} for job in case.jobs]


def books(placement):
    return str(placement).startswith("pods-")


def _add_backlog(case, draw):
    """More jobs than the attempts after which one could be given up for lack of room."""
    few = [job for job in case.jobs if job["tasks"] <= 3] or case.jobs
    more = [draw.choice(few) for _ in range(draw.choice([20, 70]))]
    case.jobs = sorted(case.jobs + more, key=lambda job: job["submit_time"])


def _add_job_columns(case, draw):
    pick = draw.choice
    columns = {"owner": lambda _: pick("abc"), "priority": lambda _: draw.randrange(4)}
    rare = {
        "deadline": lambda job: job["submit_time"] + pick([5, 100, 1e5]),
        "recorded_start": lambda job: job["submit_time"] + pick([0, 7]),
        "estimate": lambda job: job["duration"] * pick([0.25, 1, 4]),
        "transfer_time": lambda _: pick([0, 2]),
        "labels": lambda _: pick(["", "", "", "zone=east", "dataset=logs"]),
        "job_class": lambda _: pick(["batch", "service"]),
        "base_containers": lambda job: draw.randint(1, job["tasks"]),
        "param": lambda _: pick([1, 50]),
    }
    columns |= {name: value for name, value in rare.items() if draw.random() < 0.15}
    # These matter only together, or with one policy, so they are drawn more often.
    if draw.random() < (0.9 if chooses_cpu in case.settings.values() else 0.25):
        ends = {"cpu_min": [1, 0.5, 0.25], "cpu_max": [1, 2]}
        for name in pick([["cpu_min"], ["cpu_max"], ends, ends]):
            columns[name] = lambda job, factors=ends[name]: job["cpu"] * pick(factors)
    if draw.random() < (0.5 if "gpu" in case.machines[0] else 0.05):
        columns["gpu_models"] = lambda _: pick(["", "T4", "V100", "T4|V100"])
        if pick([False, True]):
            columns["gpu_required"] = lambda _: pick([False, True])
    case.jobs = [job | {name: value(job) for name, value in columns.items()} for job in case.jobs]


def _add_machine_columns(case, draw):
    rare = {
        "bandwidth": [0, 10, 100],
        "power": [0, 200],
        "price": [0, 1, 3],
        "activation_cost": [0, 50],
        "transfer_time": [0, 3],
        "time_limit": [0, 0, 4, 500],
        "count": [1, 1, 2],
    }
    columns = {name: values for name, values in rare.items() if draw.random() < 0.12}
    # `location` needs the first label.
    columns["labels"] = ["node.geolocate.io=", "node.geolocate.io=;zone=east"]
    if "gpu_models" in case.jobs[0]:
        columns["gpu_model"] = ["", "T4", "V100", "V100"]
    is_named = "count" not in columns and draw.random() < 0.15
    for number, machine in enumerate(case.machines):
        machine |= {name: draw.choice(values) for name, values in columns.items()}
        if is_named:
            machine["machine"] = f"node-{9 - number}"
    draw.choice(case.machines)["labels"] += ";dataset=logs"


def _add_slurms_columns(case, draw):
    pick = draw.choice
    if draw.random() < 0.15:
        for machine in case.machines:
            machine["partitions"] = pick(["main", "main|small", "small"])
        case.jobs = [job | {"partition": pick(["main", "main", "small", ""])} for job in case.jobs]
    if draw.random() < 0.2:
        case.jobs = [
            job | {"one_per_machine": job["gang"] and pick([0, 1, 1]) > 0} for job in case.jobs
        ]
    if draw.random() < 0.08:
        case.jobs = [job | {"exclusive": draw.random() < 0.3} for job in case.jobs]
    if draw.random() < 0.12:
        for number, job in enumerate(case.jobs):
            is_part = (job["gang"] or job["tasks"] == 1) and draw.random() < 0.7
            name = f"{pick('xy')} at {job['submit_time']}" if is_part else ""
            case.jobs[number] = job | {"part_of": name}


def _add_pods_columns(case, draw):
    pick = draw.choice
    apart = ["", "", "app=web per kubernetes.io/hostname", "app=db per rack", "app=web per rack"]
    spread = ["", "app=web per rack", "app per kubernetes.io/hostname maxSkew=2"]
    rare = {
        "tolerations": lambda _: pick(["", "*", "spot", "gpu=yes:NoSchedule"]),
        "node_affinity": lambda _: pick(["", "", "rack!=1", "rack=0|rack=1"]),
        "preferred_nodes": lambda _: pick(["", "50: rack=0", "9: rack=1; 20: zone"]),
        "anti_affinity": lambda _: pick(apart),
        "spread": lambda _: pick([*spread, "app=db per rack minDomains=3"]),
        "namespace": lambda _: pick(["shop", "shop", "lab"]),
        "preempts": lambda _: pick([False, True]),
        "parallelism": lambda job: job["tasks"] if job["gang"] else draw.randint(1, job["tasks"]),
        "scored_cpu": lambda job: job["cpu"] or 0.1,
        "scored_memory": lambda job: job["memory"] or 0.1953125,
    }
    columns = {name: value for name, value in rare.items() if draw.random() < 0.3}
    columns["pod_labels"] = lambda _: pick(["app=web", "app=web", "app=db", ""])
    case.jobs = [job | {name: value(job) for name, value in columns.items()} for job in case.jobs]
    for machine in case.machines:
        machine["labels"] += pick([";rack=0", ";rack=0", ";rack=1", ";rack=2", ""])
        if "tolerations" in columns:
            machine["taints"] = pick(["", "", "gpu=yes:NoSchedule", "spot:PreferNoSchedule"])


def add_stages(case, draw):
    """A parent may be submitted after its child. The parts of one job have the same parents."""
    order, parents = draw.sample(range(len(case.jobs)), len(case.jobs)), {}
    wholes = [job.get("part_of") or number for number, job in enumerate(case.jobs)]
    is_named = draw.random() < 0.3
    for place, number in enumerate(order):
        earlier = [other for other in order[:place] if wholes[other] != wholes[number]]
        chosen = draw.sample(earlier, min(draw.choice([0, 0, 1, 1, 2]), len(earlier)))
        own = parents.setdefault(wholes[number], ";".join(map(str, chosen)))
        case.jobs[number] = case.jobs[number] | {"parents": own}
        if is_named:
            case.jobs[number]["workflow"] = "all"


def _with_rivals(settings, jobs):
    """Without the rules that would be refused for having one priority or one party to go by."""
    refused = []
    priorities = {job["priority"] for job in jobs}
    if len(priorities) == 1:
        refused += ["priority", "borg", "kubernetes"]
    if min(priorities) >= settings["commit.production_priority"]:
        refused += ["borg"]
    if len({job["owner"] for job in jobs}) == 1 and settings["commit.preempt"] == "fair":
        refused += ["fair"]
    return {key: value for key, value in settings.items() if value not in refused}


def _drop_columns(case, draw):
    """Those that the scenario refuses, and at times those that a workload can do without."""
    settings, dropped = case.settings, set()
    if settings["commit.architecture"] in ("apollo", *PROBING):
        case.jobs = [job | {"gang": job["gang"] and job["tasks"] == 1} for job in case.jobs]
        dropped |= {"one_per_machine", "part_of", "anti_affinity", "spread"}
    if settings["commit.architecture"] in PROBING:
        dropped.add("parallelism")
    if books(settings.get("schedulers.placement")):
        dropped |= {"transfer_time", "one_per_machine", "exclusive", "part_of"}
        dropped |= {"anti_affinity", "spread", "parallelism"}
        settings["ranking.mismatch_slowdown"] = 1.0
    if draw.random() < 0.2:
        dropped.add("task_durations")
    if draw.random() < 0.15:
        dropped.add("scheduler")
        settings["schedulers.count"] = max(int(job["scheduler"][1:]) for job in case.jobs) + 1
    case.jobs, case.machines = (
        [{name: value for name, value in row.items() if name not in dropped} for row in table]
        for table in (case.jobs, case.machines)
    )


def _failures(case, draw):
    kind = draw.choice(["none", "none", "trace", "rate"])
    if kind == "trace":
        events = draw_events(draw, len(case.machines), all_return=draw.random() < 0.7)
        names = [machine.get("machine", number) for number, machine in enumerate(case.machines)]
        case.events = [(time, names[machine], up) for time, machine, up in events]
        return {"failures.trace": [True]}
    longest = max(max(job["task_durations"]) for job in case.jobs)
    rates = [86_400 / (times * max(longest, 4)) for times in (5, 20)]
    random_ones = {"failures.rate": rates, "failures.downtime": [0.001, 1.0, 10.0]}
    return random_ones if kind == "rate" else {}


def _combinable(drawn):
    """The keys in order, less each that does not combine with those before it."""
    drawn = {key: value for key, value in drawn.items() if value is not None}
    if drawn["commit.architecture"] in PROBING:
        drawn = {key: value for key, value in drawn.items() if not key.endswith(".placement")}
    for key in [key for key in drawn if ".each." in key and key.endswith(".placement")]:
        if books(drawn.get("schedulers.placement")) != books(drawn[key]):
            del drawn[key]
    clashing = [
        key for key in drawn if key.startswith(("schedulers.", "commit.", "jobs.", "probes."))
    ]
    kept = {key: value for key, value in drawn.items() if key not in clashing}
    for key in clashing:
        own = ".each." in key and key.endswith(".placement")
        if not (own and "schedulers.placement" not in kept) and _runs(kept | {key: drawn[key]}):
            kept[key] = drawn[key]
    return kept


def _runs(settings):
    try:
        scenario = load_scenario(settings)
        check_support(scenario)
        defaults = SYSTEMS.get(scenario.schedulers.system, {})
        needed = {key: value for key, value in defaults.items() if key not in OPTIONAL}
        check_support(load_scenario(needed | settings))
    except InputError as error:
        assert "does not support" in str(error), error
        return False
    return True

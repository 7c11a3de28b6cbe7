"""Scenarios drawn over every key of the model, with workloads that use them."""

import random

import numpy as np

from conflict_sched.errors import InputError
from conflict_sched.scenario.combinations import check_support
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.scenario.policies import PLACEMENT
from tests.simulation.cells import ARCHITECTURES, PROBING, draw_case, draw_events

SIZINGS = ["max", "max", "min", "fraction:0.4", "cap:3", "global-cap:0.75", "relative:2"]
SIZINGS += ["root:1.5", "free:0.3", "nash", "best-response", "solo"]
SIMPLE = ["random", "first-fit", "best-fit", "worst-fit", "omega"]
PLACEMENTS = 3 * SIMPLE + [policy.usage.replace(":T", ":1.5") for policy in PLACEMENT]


class MeanSoFar:
    def fit(self, jobs, seconds):
        self.mean = seconds.mean()

    def predict(self, jobs):
        return np.full(len(jobs), self.mean)


def widest(job, now):
    return -job.tasks


#: The values drawn for each key, besides those of `cells.draw_case`. None leaves the default.
CHOICES = {
    "seed": range(100),
    "cluster.background": [None, None, None, 0.25],
    "schedulers.refresh": [None, None, 0.5, 7.0, 100.0],
    "schedulers.queue": [None] * 4
    + ["fcfs", "easy", "easy", "priority", "shortest", "fair", widest],
    "commit.preempt": [None] * 5 + ["borg", "kubernetes", "fair"],
    "commit.production_priority": [None, 2],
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
}
QUOTAS = {
    "quota.enforce": [None] * 9 + [False],
    "quota.period": [None, 0.0, 10.0, 60.0],
    "quota.work_conserving": [None, True],
    "quota.default.cpu_hours": [None, 0.01, 1.0, 50.0],
    "quota.default.memory_hours": [None, None, 0.05, 50.0],
    "quota.default.cpu_share": [None, 0.3, 0.6],
    "quota.default.memory_share": [None, None, 0.3],
    "quota.default.job_share": [None, 0.2, 0.5],
}
#: Keys that other code here draws, or that only choose the inputs, the engine or the device.
ELSEWHERE = (
    *("format_version", "workload", "run", "live", "failures", "commit.architecture"),
    *(f"cluster.{key}" for key in ("machines", "cpu", "memory", "resources", "machines_file")),
    *("cluster.share", "schedulers.count", "schedulers.job_class", "schedulers.each"),
    "schedulers.parameters",
    *(f"ranking.{key}" for key in ("preset", "weights", "pairwise", "weights_file", "links")),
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
    _add_columns(case, draw)
    choices |= _failures(case, draw)
    drawn = {key: draw.choice(values) for key, values in choices.items()}
    if "moldable" in case.settings.values():  # which would need a history to learn from
        drawn["predictor.model"] = None
    if draw.random() < 0.3:
        case.settings["jobs.retry"] = "wake"
    if draw.random() < 0.1:
        drawn[f"schedulers.each.{case.jobs[-1]['scheduler']}.queue"] = draw.choice(["easy", "fair"])
    case.settings = _combinable(drawn | case.settings)
    if case.settings["commit.architecture"] in ("apollo", *PROBING):
        case.jobs = [job | {"gang": job["gang"] and job["tasks"] == 1} for job in case.jobs]
    if case.settings.get("schedulers.placement", "").startswith("pods-"):
        case.jobs = [{k: v for k, v in job.items() if k != "transfer_time"} for job in case.jobs]
    return case


def _add_backlog(case, draw):
    """More jobs than the attempts after which one could be given up for lack of room."""
    few = [job for job in case.jobs if job["tasks"] <= 3] or case.jobs
    more = [draw.choice(few) for _ in range(draw.choice([20, 70]))]
    case.jobs = sorted(case.jobs + more, key=lambda job: job["submit_time"])


def _add_columns(case, draw):
    columns = {"owner": lambda _: draw.choice("abc"), "priority": lambda _: draw.randrange(4)}
    optional = {
        "deadline": lambda job: job["submit_time"] + draw.choice([5, 100, 1e5]),
        "estimate": lambda job: job["duration"] * draw.choice([0.25, 1, 4]),
        "transfer_time": lambda _: draw.choice([0, 2]),
        "cpu_max": lambda job: job["cpu"] * draw.choice([1, 2]),
        "labels": lambda _: draw.choice(["", "", "zone=east"]),
    }
    columns |= {name: value for name, value in optional.items() if draw.random() < 0.15}
    case.jobs = [job | {name: value(job) for name, value in columns.items()} for job in case.jobs]
    labels = ["node.geolocate.io=", "node.geolocate.io=;zone=east"]  # `location` needs the first
    case.machines = [machine | {"labels": draw.choice(labels)} for machine in case.machines]


def _failures(case, draw):
    kind = draw.choice(["none", "none", "trace", "rate"])
    if kind == "trace":
        case.events = draw_events(draw, len(case.machines), all_return=draw.random() < 0.7)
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
    books = drawn.get("schedulers.placement", "").startswith("pods-")
    for key in [key for key in drawn if ".each." in key and key.endswith(".placement")]:
        if books != drawn[key].startswith("pods-"):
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
        check_support(load_scenario(settings))
    except InputError as error:
        assert "does not support" in str(error), error
        return False
    return True

"""The speed of the simulator, as ratios to baselines measured in the same run: `make bench`.

Times are CPU seconds, warm and in process, with every table of the result built in memory unless
the row says otherwise. Each is the least of a few runs. Rows that need the reference scenarios, in
a folder named shared beside the checkout, are left out where there is none. Name groups as
arguments to run only those.
"""

import importlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import actors_throughput
import backlogs
import numpy as np
import pandas as pd
import simpy_model
from built_wheel import ROOT, run_python, unpack_wheel
from peak_memory import peak_bytes

import conflict_sched
from conflict_sched import progress

SHARED = Path(__file__).resolve().parents[2] / "shared"
CELL = {"machines": 12_500, "cpu": 4.0, "memory": 16.0}
SPEED = {
    "cluster": CELL,
    "schedulers": {"count": 16, "sizing": "max"},
    "jobs": {"release": "container", "retry": "omega"},
}
MONTH = {"workload": {"jobs": 672_000, "tasks": 25_000_000, "machines": 12_500, "hours": 696.0}}

Rows = Iterator[tuple[str, str, str, str]]


def least(
    *functions: Callable[[], object], repeats: int = 5, clock=time.process_time
) -> list[float]:
    """The functions take turns, so that a busy moment of the machine does not favour one."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats + 1):
        for own, function in zip(times, functions, strict=True):
            start = clock()
            function()
            own.append(clock() - start)
    return [min(own[1:]) for own in times]


def run(scenario, overrides=None, workload=None) -> conflict_sched.Result:
    result = conflict_sched.run(scenario, overrides, workload=workload)
    dict(result.tables)
    return result


def ratio(what: str, seconds: float, baseline: str, its_seconds: float) -> tuple[str, ...]:
    return (
        what,
        f"{seconds:.3g} s",
        f"{baseline}, {its_seconds:.3g} s",
        f"{seconds / its_seconds:.3g}",
    )


@cache
def bare_loop() -> Callable[[], object] | None:
    if not (SHARED / "bench").is_dir():
        return None
    sys.path.insert(0, str(SHARED / "bench"))
    return importlib.import_module("bare_loop").timed_run


def made_up_jobs(count: int, load: float = 0.6) -> pd.DataFrame:
    """Mixed shapes and heavy-tailed sizes that keep CELL at a load."""
    random = np.random.default_rng(0)
    cpu = random.choice([0.25, 0.5, 1.0, 1.25], count)
    jobs = pd.DataFrame(
        {
            "job_id": np.arange(count),
            "tasks": np.ceil(random.lognormal(2.3, 1.6, count)).clip(1, 5000).astype(int),
            "duration": random.exponential(300, count),
            "cpu": cpu,
            "memory": cpu * random.choice([2, 3, 4, 5], count),
        }
    )
    work = (jobs["tasks"] * jobs["duration"] * cpu).sum()
    span = work / (load * CELL["machines"] * CELL["cpu"])
    return jobs.assign(submit_time=np.sort(random.uniform(0, span, count)))


@cache
def made_up(count: int) -> conflict_sched.Workload:
    return conflict_sched.workload.from_pandas(made_up_jobs(count))


def speed() -> Rows:
    if bare := bare_loop():
        scenario = SHARED / "scenarios" / "speed.toml"
        runs = (partial(one, scenario) for one in (conflict_sched.run, run))
        ours, whole, floor = least(*runs, bare, repeats=9)
        yield ratio("100,000 jobs, 3.7 million tasks, read and run", ours, "bare loop", floor)
        yield ratio("The same, with every table", whole, "bare loop", floor)
        with tempfile.TemporaryDirectory() as folder:
            save = partial(run(scenario).save, Path(folder, "run"), overwrite=True)
            yield ratio("Writing that result", least(save, repeats=1)[0], "bare loop", floor)
    jobs = made_up_jobs(20_000)
    jobs["scheduler"] = (jobs["job_id"] % 16).astype(str)
    ours, theirs = least(
        partial(run, SPEED, None, conflict_sched.workload.from_pandas(jobs)),
        partial(simpy_model.simulate, jobs, **CELL),
        repeats=2,
    )
    yield ratio("20,000 jobs", ours, "SimPy model", theirs)


def small_runs() -> Rows:
    seeds = itertools.count(1)
    runs = (
        lambda: conflict_sched.run(
            overrides={"workload": {"jobs": 10, "seed": 0}, "seed": next(seeds)}
        ),
        lambda: conflict_sched.run(overrides={"workload": {"jobs": 10, "seed": next(seeds)}}),
    )
    # Means, since some workloads take longer to draw than others.
    same, drawn = (least(lambda r=one: [r() for _ in range(50)], repeats=2)[0] / 50 for one in runs)
    if bare := bare_loop():
        yield ratio("A run of 10 jobs", same, "bare loop", *least(bare))
    yield ratio("A run of 10 jobs that are drawn afresh", drawn, "drawn before", same)


def gpus() -> Rows:
    case = SHARED / "cases" / "gpu-share" / "openb-full-seed42"
    if bare := bare_loop():
        pods, nodes = (pd.read_csv(case / f"{name}.csv") for name in ("pods", "nodes"))
        pods, nodes = (
            one.assign(cpu=one["cpu_milli"] / 1000, memory=one["memory_mib"])
            for one in (pods, nodes)
        )
        pods["gpu"] = pods["num_gpu"] * pods["gpu_milli"] / 1000
        amounts = ["cpu", "memory", "gpu"]
        jobs = pods[amounts].assign(job_id=pods.index, submit_time=0, tasks=1, duration=1)
        workload = conflict_sched.workload.from_pandas(jobs, nodes[amounts])
        with tempfile.TemporaryDirectory() as folder:
            typical = Path(folder, "typical.csv")
            jobs[~pods["name"].str.contains("-tuned-")].to_csv(typical, index=False)
            settings = {"schedulers.placement": "fgd", "ranking.typical_file": typical}
            fill = partial(conflict_sched.fill, settings, workload=workload)
            ours, floor = least(fill, bare, repeats=3)
            what = f"`fgd` fills {fill().allocated:.2%} of 6,212 GPUs with 10,866 pods"
        yield ratio(what, ours, "bare loop", floor)


def nash() -> Rows:
    if bare := bare_loop():
        trace = SHARED / "traces" / "clusterdata-2011-2"
        workload = conflict_sched.workload.load(trace, format="google-2011")
        for name in ("google-as-recorded", "google-contended"):
            scenario = SHARED / "scenarios" / f"{name}.toml"
            ours, floor = least(partial(run, scenario, None, workload), bare, repeats=3)
            yield ratio(f"`nash` on {name}", ours, "bare loop", floor)


def architectures() -> Rows:
    if bare_loop():
        trace = SHARED / "traces" / "clusterdata-2011-2"
        workload = conflict_sched.workload.load(trace, format="google-2011")
        scenario = SHARED / "scenarios" / "google-contended.toml"
        names = ("shared", "monolithic", "partitioned", "offers", "apollo")
        for failures in (False, True):
            settings = [{"commit.architecture": n, "failures.trace": failures} for n in names]
            times = least(*(partial(run, scenario, one, workload) for one in settings), repeats=1)
            for name, seconds in zip(names[1:], times[1:], strict=True):
                what = f"`{name}` on google-contended" + (", with failures" if failures else "")
                yield ratio(what, seconds, "`shared`", times[0])


def batch_queues() -> Rows:
    if bare := bare_loop():
        log = conflict_sched.workload.load(next((SHARED / "traces" / "swf").glob("*Thunder*")))
        for queue in ("easy", "backfill"):
            once = partial(run, {"schedulers.queue": queue}, None, log)
            ours, floor = least(once, bare, repeats=2)
            what = f"`{queue}` on the Thunder log, {len(log.jobs):,} jobs"
            yield ratio(what, ours, "bare loop", floor)

    def backlog(count: int) -> Callable[[], conflict_sched.Result]:
        jobs = conflict_sched.workload.from_pandas(
            made_up_jobs(count).assign(submit_time=0.0, tasks=1)
        )
        keys = {"cluster.machines": 10, "jobs.retry": "wake", "jobs.tasks": "pull"}
        return partial(run, SPEED, keys, jobs)

    runs = [backlog(count) for count in (2000, 20_000)]
    small, large = least(*runs)
    yield ratio("`wake`, a backlog of 20,000 jobs", large, "2,000", small)
    few, many = (one().summary["attempts"] for one in runs)
    yield "The same, in attempts", f"{many:,}", f"2,000, {few:,}", f"{many / few:.3g}"
    small, large = (traced_peak(one) / 1e6 for one in runs)
    yield "The same, in memory", f"{large:.1f} MB", f"2,000, {small:.1f} MB", f"{large / small:.3g}"


def long_queues() -> Rows:
    for name, (usual, make) in backlogs.CASES.items():
        small, large = least(make(usual), make(10 * usual), repeats=3)
        yield ratio(f"{name}: a burst of {10 * usual:,} jobs", large, f"{usual:,}", small)


def traced_peak(function: Callable[[], object]) -> int:
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def probes() -> Rows:
    if bare := bare_loop():
        jobs = conflict_sched.workload.load(SHARED / "traces" / "tr" / "GOOG_subtrace.tr")
        for name in ("sparrow", "hawk", "eagle"):
            keys = {"commit.architecture": name, "cluster": {"machines": 6000, "cpu": 1.0}}
            keys["probes.ratio"] = 2.0  # with the authors' own fewest probes
            ours, floor = least(partial(run, keys, None, jobs), bare, repeats=3)
            yield ratio(f"`{name}`, {jobs.jobs['tasks'].sum():,} tasks", ours, "bare loop", floor)


def pods(count: int, nodes: int, ruled: bool) -> conflict_sched.Workload:
    """Pods that fill 70% of the nodes' CPU. If `ruled`, Deployments of 30 keep apart and spread."""
    random = np.random.default_rng(0)
    app = np.arange(count) // 30
    cpu = random.choice([0.1, 0.25, 0.5, 1.0, 2.0], app[-1] + 1)[app]
    jobs = pd.DataFrame({"job_id": np.arange(count), "cpu": cpu, "memory": 4 * cpu, "pods": 1})
    jobs = jobs.assign(submit_time=np.arange(count) / 500, tasks=1, duration=3600.0)
    machines = pd.DataFrame({"zone": random.choice([*"abc"], nodes)})
    machines = machines.assign(cpu=round(cpu.sum() / 0.7 / nodes), memory=256, pods=110)
    if ruled:
        own = "app=" + pd.Series(app).astype(str)
        jobs = jobs.assign(
            pod_labels=own,
            anti_affinity=(own + " per kubernetes.io/hostname").where(app % 10 == 0, ""),
            spread=(own + " per zone").where(app % 10 == 1, ""),
        )
    return conflict_sched.workload.from_pandas(jobs, machines)


def kubernetes() -> Rows:
    if bare := bare_loop():
        for what, ruled, count in (("", False, 1), (", 4 schedulers, a fifth with rules", True, 4)):
            keys = {"schedulers.system": "kubernetes", "schedulers.count": count}
            once = partial(run, keys, None, pods(150_000, 5000, ruled))
            ours, floor = least(once, bare, repeats=2)
            what = (
                f"`kubernetes`, 150,000 pods on 5,000 nodes{what}: {150_000 / ours:,.0f} a second"
            )
            yield ratio(what, ours, "bare loop", floor)


def stages() -> Rows:
    if bare := bare_loop():
        trace = conflict_sched.workload.load(SHARED / "traces/alibaba-2018", format="alibaba-2018")
        keys = {
            "schedulers.sizing": "cap:256",
            "cluster": {"machines": 12, "cpu": 96.0, "memory": 100.0},
        }
        ours, floor = least(partial(run, keys, None, trace), bare, repeats=3)
        yield ratio("Alibaba 2018 with a cap, 3.1 million tasks", ours, "bare loop", floor)

    def shaped(count: int, is_chain: bool) -> Callable[[], object]:
        earlier = list(map(str, range(count - 1)))
        parents = ["", *earlier] if is_chain else [*[""] * (count - 1), ";".join(earlier)]
        jobs = pd.DataFrame({"job_id": range(count), "parents": parents, "submit_time": 0.0})
        jobs = jobs.assign(tasks=2, duration=1.0, cpu=1, memory=1)
        keys = {"cluster": CELL | {"machines": 100}}
        return lambda: run(keys, None, conflict_sched.workload.from_pandas(jobs))

    for what, is_chain in (("A chain of a million stages", True), ("A million parents", False)):
        small, large = least(shaped(100_000, is_chain), shaped(1_000_000, is_chain), repeats=1)
        yield ratio(f"{what} under `nash`, read and run", large, "100,000", small)


def stale_views() -> Rows:
    def peak(refresh: float) -> float:
        keys = {
            "schedulers.count": 1000,
            "schedulers.refresh": refresh,
            "schedulers.sizing": "nash",
        }
        once = partial(run, SPEED, keys, made_up(200))
        once()
        return traced_peak(once) / 1e6

    stale, fresh = peak(10.0), peak(0.0)
    what = "1,000 schedulers with stale views of 12,500 machines"
    yield what, f"{stale:.0f} MB", f"fresh views, {fresh:.0f} MB", f"{stale / fresh:.3g}"


def _month(simulate: Callable[..., object]) -> tuple[float, float]:
    progress.enabled = False
    conflict_sched.run(overrides={"workload.jobs": 10})
    start = time.process_time()
    simulate(MONTH, {"cluster.background": 0.6})
    return time.process_time() - start, peak_bytes() / 1e9


def month() -> Rows:
    rows = {"A month under `nash`, generated and run": conflict_sched.run}
    for what, simulate in (rows | {"The same, with every table,": run}).items():
        # In new processes, so that the peak of memory is the month's own.
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            seconds, gigabytes = min(pool.map(_month, [simulate] * 2))
        what, bare = f"{what} in {gigabytes:.2f} GB", bare_loop()
        alone = (what, f"{seconds:.3g} s", "", "")
        yield ratio(what, seconds, "bare loop", *least(bare)) if bare else alone


def growth() -> Rows:
    runs = [partial(run, SPEED, None, made_up(n)) for n in (50_000, 500_000)]
    small, large = least(*runs, repeats=4)
    yield ratio("500,000 jobs", large, "50,000 jobs", small)
    small, large = least(*runs, repeats=2, clock=lambda: os.times().user)
    yield ratio("The same, without the system's time", large, "50,000 jobs", small)
    # Enough jobs that setting up the schedulers does not count as placing. Packing is slower.
    sizes = {"random": 100_000, "first-fit": 100_000, "best-fit": 20_000, "worst-fit": 20_000}
    for placement, size in sizes.items():
        changes = ({}, {"cluster.machines": 125_000}, {"schedulers.count": 160})
        settings = [{"schedulers.placement": placement} | change for change in changes]
        runs = [partial(run, SPEED, one, made_up(size)) for one in settings]
        # A rejected claim was placed too, and packing policies have many.
        claims = [one().attempts["claims"].sum() for one in runs]
        base, machines, schedulers = np.divide(least(*runs, repeats=2), claims) * 1e6
        what = f"`{placement}`, a million claims"
        yield ratio(f"{what}, 125,000 machines", machines, "12,500", base)
        yield ratio(f"{what}, 160 schedulers", schedulers, "16", base)


def full_cell() -> Rows:
    def attempt_time(load: float) -> tuple[float, conflict_sched.Result]:
        workload = conflict_sched.workload.from_pandas(made_up_jobs(45_000, load))
        once = partial(run, SPEED, {"jobs.retry": "backoff", "jobs.tasks": "pull"}, workload)
        result = once()
        return least(once, repeats=2)[0] / result.summary["attempts"] * 1e6, result

    (calm, _), (full, result) = attempt_time(0.6), attempt_time(4.0)
    jobs, containers = result.jobs, result.containers
    # The cell starts empty, so its fullness is the mean over the second half of the arrivals.
    end = jobs["submit_time"].max()
    held = containers["end_time"].clip(end / 2, end) - containers["start_time"].clip(end / 2, end)
    used = (held * containers["cpu"]).sum() / (end / 2 * result.machines["cpu"].sum())
    waiting = (jobs["placed_time"] > end).sum()
    what = f"A million decisions, {used:.1%} full with up to {waiting:,} jobs waiting"
    yield ratio(what, full, "60% full", calm)


def python_policy() -> Rows:
    def at_most_64(job, view):
        return min(job.tasks, 64)

    runs = [
        partial(run, SPEED, {"schedulers.sizing": s}, made_up(50_000))
        for s in (at_most_64, "cap:64")
    ]
    ours, compiled = least(*runs, repeats=3)
    added = (ours - compiled) / 50_000 * 1e6
    yield ratio(
        f"A sizing policy in Python: {added:.1f} µs more a decision", ours, "compiled", compiled
    )


def actors() -> Rows:
    figures = actors_throughput.measure()
    empty = 1000 / figures["empty_calls_per_second"]
    for key, what in (("", "busy"), ("quiet_", "seldom overlapping")):
        seconds = 1000 / figures[f"{key}transactions_per_second"]
        what = f"`actors`: 1,000 transactions of 8 schedulers, {what}, by the wall clock"
        yield ratio(what, seconds, "as many empty Ray calls", empty)
    small, large = figures["bytes_per_decision"], figures["bytes_per_decision_tenfold_cell"]
    what = "`actors`: sent for a decision on 125,000 machines"
    yield what, f"{large:,.0f} bytes", f"12,500, {small:,.0f} bytes", f"{large / small:.3g}"


_TIMED = """import time, conflict_sched
workload, times = conflict_sched.workload.load(jobs=100_000), []
for _ in range(4):
    start = time.process_time()
    conflict_sched.run(overrides={"cluster.background": 0.6}, workload=workload)
    times.append(time.process_time() - start)
print(min(times))"""


def start_up() -> Rows:
    def wall(package: Path, cache: Path, *arguments: str) -> float:
        start = time.perf_counter()
        run_python(package, cache, *arguments)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        wheel = unpack_wheel(Path(folder)), Path(folder, "for the wheel")
        source = ROOT, Path(folder, "for the source")
        for what, copy in (("from a wheel", wheel), ("that has to compile", source)):
            first, second = (wall(*copy, "-m", "conflict_sched", "run") for _ in range(2))
            yield ratio(f"A first run {what}, by the wall clock", first, "a second", second)
        times = [[float(run_python(*c, "-c", _TIMED)) for c in (wheel, source)] for _ in range(3)]
        generic, own = np.min(times, axis=0)
        yield ratio("100,000 jobs under `nash`, on a wheel's kernels", generic, "this CPU's", own)
        ours = min(wall(*source, "-m", "conflict_sched", "--help") for _ in range(5))
        pandas = min(wall(*source, "-c", "import pandas") for _ in range(5))
    yield ratio("`--help`, by the wall clock", ours, "importing pandas", pandas)


GROUPS = (
    speed,
    small_runs,
    gpus,
    nash,
    architectures,
    batch_queues,
    long_queues,
    probes,
    kubernetes,
    stages,
    stale_views,
    month,
    growth,
    full_cell,
    python_policy,
    start_up,
    actors,
)

if __name__ == "__main__":
    progress.enabled = False
    known = {group.__name__: group for group in GROUPS}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No group {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    print("| What | Ours | Baseline | Ratio |\n|---|---|---|---|")
    for name in sys.argv[1:] or known:
        for row in known[name]():
            print("|", " | ".join(row), "|", flush=True)

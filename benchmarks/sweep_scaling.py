"""How much faster a sweep is on a local Ray than in one process, start-up aside.

python benchmarks/sweep_scaling.py [SCENARIO] [--runs N] [--workers N]

The default scenario has runs of over a second. Use an idle machine: this measures wall time.
"""

import argparse
import statistics
import time

from conflict_sched.experiments.batch.on_ray import cores
from conflict_sched.experiments.batch.runner import Runner

DEFAULT = {"workload": {"jobs": 100_000}, "schedulers": {"sizing": "max"}}


def measure(scenario, runs, workers):
    runner = Runner(scenario, workers=workers)
    start = time.perf_counter()
    runner.summaries([{"seed": runs + extra} for extra in range(2 * workers + 1)], "Warming up")
    warm = time.perf_counter()
    outcomes = runner.run([{"seed": seed} for seed in range(runs)], strict=True)
    seconds = time.perf_counter() - warm
    each = statistics.mean(outcome.seconds for outcome in outcomes)
    print(
        f"{workers} at a time: {runs} runs in {seconds:.1f} s, {each:.2f} s each, "
        f"cores {each * runs / workers / seconds:.0%} busy, after {warm - start:.1f} s of warm-up"
    )
    return seconds, [repr(outcome.summary) for outcome in outcomes]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario", nargs="?", default=DEFAULT)
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--workers", type=int, default=cores())
    options = parser.parse_args()
    serial, expected = measure(options.scenario, options.runs, 1)
    parallel, summaries = measure(options.scenario, options.runs, options.workers)
    if summaries != expected:
        raise SystemExit("The results on Ray differ from the serial ones.")
    print(f"Speed-up: {serial / parallel:.2f}, with equal results")


if __name__ == "__main__":
    main()

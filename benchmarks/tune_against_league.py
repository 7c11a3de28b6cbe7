"""`tune` against the league's search for the best cap: its runs, and how good its answer is.

    python benchmarks/tune_against_league.py [SCENARIO ...] [--trace GOOGLE_2011_FOLDER]

The league's runs are those that find and score its opponent. Those of `tune` are its search, and
its winner on as many seeds as the league scores on. The cap to match is the one that the league's
search finds when it looks at caps alone. Both caps then run on seeds that neither search saw.
"""

import argparse

import numpy as np

from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.trials import Trials
from conflict_sched.experiments.league import tuning
from conflict_sched.experiments.league.scenarios import choose
from conflict_sched.experiments.tune.scores import Scores
from conflict_sched.experiments.tune.search import ranked, search
from conflict_sched.experiments.tune.space import Space
from conflict_sched.experiments.tune.tune import SEARCH_SEEDS_FROM

SIZING = "schedulers.sizing"
SCORING, TUNING, FRESH = range(5), [5, 6], range(100, 110)
TRIALS, SEEDS = 10, 4


def measure(runner, repeats):
    trials = Trials(runner)
    scores, asked = Scores(trials), set()

    def counted(settings, seeds):
        asked.update((keys[SIZING], seed) for keys in settings for seed in seeds)
        return scores(settings, seeds) if settings else []

    def ranks(rules, seeds):
        return [one[1:3] for one in counted([{SIZING: rule} for rule in rules], seeds)]

    ranks(tuning.best_rules(tuning.Heats(ranks, TUNING)), SCORING)
    league_runs = len(asked)
    coarse = [rule for rule in tuning._COARSE if rule.startswith("cap:")]
    caps = tuning.search(tuning.Heats(ranks, TUNING), coarse, tuning._neighbours)
    _, cap = min(zip(ranks(caps, SCORING), caps, strict=True))
    ((_, theirs),) = ranks([cap], FRESH)

    space = Space.of({SIZING: "cap:8..2048"}, runner.scenario)
    for repeat in range(repeats):
        asked.clear()
        first = SEARCH_SEEDS_FROM + repeat * SEEDS
        tried = search(space, counted, range(first, first + SEEDS), TRIALS)
        found = space.overrides(ranked(tried)[0].point)[SIZING]
        runs = len(asked) + len(SCORING)
        yield cap, league_runs, found, runs, ranks([found], FRESH)[0][1] / theirs - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["drawn-0-7"])
    parser.add_argument("--trace", action="append", default=[])
    parser.add_argument("--repeats", type=int, default=2, help="searches, each on other seeds")
    parser.add_argument("--out", help="a folder that keeps the runs")
    given, excesses, spent = parser.parse_args(), [], np.zeros(2)
    for name, fixture in choose(given.scenarios, given.trace).items():
        runner = Runner(fixture.scenario, workload=fixture.generate, out=given.out, workers=1)
        for cap, league_runs, found, runs, excess in measure(runner, given.repeats):
            excesses.append(excess)
            spent += runs, league_runs
            print(
                f"{name}: league {cap} in {league_runs} runs, tune {found} in {runs}: {excess:+.1%}"
            )
    within = sum(excess <= 0.02 for excess in excesses)
    print(f"{within} of {len(excesses)} within 2%; the median is {np.median(excesses):+.1%}")
    print(f"tune took {spent[0] / spent[1]:.0%} of the league's runs")


if __name__ == "__main__":
    main()

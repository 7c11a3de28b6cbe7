"""`tune` against the league's search for the best cap: its runs, and how good its answer is.

    python benchmarks/tune_against_league.py [SCENARIO ...] [--trace GOOGLE_2011_FOLDER]

The league's runs are those that find and score its opponent. Those of `tune` are its search, and
its winner on as many seeds as the league scores on. The cap to match is the one that the league's
search finds when it looks at caps alone. Both caps then run on seeds that neither search saw.

Two controls tell a poor search from the noise of few seeds. The league's search is repeated on
other seeds, and judged alike. And the league's cap is run on the seeds that `tune` searched on.
"""

import argparse

import pandas as pd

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

    def leagues_cap(shift):
        coarse = [rule for rule in tuning._COARSE if rule.startswith("cap:")]
        heats = tuning.Heats(ranks, [seed + shift for seed in TUNING])
        caps = tuning.search(heats, coarse, tuning._neighbours)
        return min(zip(ranks(caps, [seed + shift for seed in SCORING]), caps, strict=True))[1]

    ranks(tuning.best_rules(tuning.Heats(ranks, TUNING)), SCORING)
    league_runs, cap = len(asked), leagues_cap(0)

    def excess(rule, seeds):
        (_, ours), (_, theirs) = ranks([rule, cap], seeds)
        return ours / theirs - 1

    space = Space.of({SIZING: "cap:8..2048"}, runner.scenario)
    for repeat in range(repeats):
        asked.clear()
        first = SEARCH_SEEDS_FROM + repeat * SEEDS
        seeds = range(first, first + SEEDS)
        found = space.overrides(ranked(search(space, counted, seeds, TRIALS))[0].point)[SIZING]
        yield {
            "league": cap,
            "league_runs": league_runs,
            "tune": found,
            "tune_runs": len(asked) + len(SCORING),
            "tune, on fresh seeds": excess(found, FRESH),
            "tune, on its own seeds": excess(found, seeds),
            "the league again, on fresh seeds": excess(leagues_cap(1000 * (repeat + 1)), FRESH),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["drawn-0-7"])
    parser.add_argument("--trace", action="append", default=[])
    parser.add_argument("--repeats", type=int, default=2, help="searches, each on other seeds")
    parser.add_argument("--out", help="a folder that keeps the runs")
    given, rows = parser.parse_args(), []
    for name, fixture in choose(given.scenarios, given.trace).items():
        runner = Runner(fixture.scenario, workload=fixture.generate, out=given.out, workers=1)
        rows += [{"scenario": name, **row} for row in measure(runner, given.repeats)]
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:+.1%}".format))
    for name, excess in table.select_dtypes(float).items():
        print(
            f"{name}: {(excess <= 0.02).sum()} of {len(excess)} within 2%. "
            f"The median is {excess.median():+.1%}, and the worst {excess.max():+.1%}"
        )
    print(f"tune took {table['tune_runs'].sum() / table['league_runs'].sum():.0%} of the runs")


if __name__ == "__main__":
    main()

"""`conflict-sched game`: from a scenario to an equilibrium over sizing rules."""

from pathlib import Path
from typing import Annotated

from typer import Option

from conflict_sched.cli.options import Assignments, Overwrite, ScenarioFile, overrides
from conflict_sched.cli.output import resumable, say
from conflict_sched.cli.sweep import Address, Workers, parse_values


def game(
    scenario: ScenarioFile = None,
    strategies: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,...",
            help="The sizing rules to choose among. "
            "Default: nash, max, fraction:0.5, cap:128, cap:512.",
        ),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Seeds for each profile searched.")] = 10,
    fresh_seeds: Annotated[
        int, Option(metavar="N", help="Further seeds, on which the answer is measured.")
    ] = 50,
    max_profiles: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most profiles to search. A table that fits is simulated whole. "
            "Default: 64, and more for many rules or unlike schedulers.",
        ),
    ] = None,
    select: Annotated[
        str, Option(metavar="worst|best", help="Which of several equilibria to report.")
    ] = "worst",
    find_toll: Annotated[
        bool,
        Option("--find-toll", help="Search for the toll that brings play closest to the optimum."),
    ] = False,
    search: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,...",
            help="Families in which to look for the best switch: all, cap, root, free, fraction, "
            "nash@estimate_scale, or module:Name@parameter=LOW..HIGH.",
        ),
    ] = None,
    extra_runs: Annotated[
        int, Option(metavar="N", help="The most runs to add where more seeds decide the answer.")
    ] = 400,
    assignments: Assignments = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Keeps each run, and then the result. The same command resumes."
        ),
    ] = None,
    overwrite: Overwrite = False,
    address: Address = None,
    workers: Workers = None,
) -> None:
    """Let each scheduler pick a sizing rule; find the equilibrium and the price of anarchy."""
    from conflict_sched.experiments.game.game import empirical_game

    with resumable(out):
        result = empirical_game(
            scenario,
            None if strategies is None else parse_values(",".join(strategies)),
            seeds=seeds,
            fresh_seeds=fresh_seeds,
            max_profiles=max_profiles,
            select=select,
            find_toll=find_toll,
            search=",".join(search).split(",") if search else (),
            extra_runs=extra_runs,
            overrides=overrides(assignments),
            out=out,
            overwrite=overwrite,
            address=address,
            workers=workers,
        )
    say(result)
    if out:
        names = sorted(file.name for file in out.expanduser().iterdir() if file.is_file())
        say(f"\nSaved in {out}: {', '.join(names)}.")

"""`conflict-sched trace`: fetch, import, describe and fit workloads."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from conflict_sched.cli.options import overrides
from conflict_sched.cli.output import say
from conflict_sched.errors import InputError, suggestion
from conflict_sched.folders import check_file
from conflict_sched.workload.catalogue import FORMATS

if TYPE_CHECKING:
    from conflict_sched.workload.model.workload import Workload
    from conflict_sched.workload.settings import WorkloadSettings

app = typer.Typer(help="Fetch, import, describe and fit workloads.", no_args_is_help=True)

Source = Annotated[
    Path | None,
    typer.Argument(
        metavar="[PATH]",
        help="A trace's file or folder, or a scenario in TOML. Without one: the synthetic "
        "workload, or with --format google-2011 the fetched trace.",
    ),
]
FormatName = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help=f"One of: synthetic, {', '.join(FORMATS)}. Default: what the path's name suggests.",
    ),
]
Parts = Annotated[
    str | None, typer.Option(metavar="A-B", help="The parts of google-2011. Default: all at hand.")
]
Keys = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A workload key, as workload.sample=0.1. May be repeated.",
    ),
]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="The trace: google-2011.")],
    parts: Annotated[
        str, typer.Option(metavar="A-B", help="Within 0-499. A part is about 83 minutes.")
    ] = "0-13",
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror of Google's bucket.")
    ] = None,
) -> None:
    """Download a public trace into the cache, and check it. Run it again to go on or to repair."""
    from conflict_sched.workload.formats.google.fetch import BUCKET, fetch_google
    from conflict_sched.workload.store.cache import cache_folder

    if name != "google-2011":
        raise InputError(f"{name!r} cannot be fetched. {suggestion(name, ['google-2011'])}")
    folder = cache_folder() / name
    files = fetch_google(folder, parts, url or BUCKET)
    repairs = f" ({files.replaced} in place of damaged ones)" if files.replaced else ""
    say(f"{folder}: {files.downloaded} files downloaded{repairs}, {files.kept} at hand.")
    say("The data is Google's, under CC-BY 4.0. To replay it, put this in a scenario:")
    say(f'\n[workload]\nformat = "{name}"\nparts = "{parts}"')


@app.command("import")
def import_(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .parquet file to write.")],
    source: Source = None,
    format_name: FormatName = None,
    parts: Parts = None,
    keys: Keys = None,
    overwrite: Replace = False,
) -> None:
    """Convert a trace to one Parquet file, and account for each of its rows."""
    from conflict_sched.workload.loading import load_workload
    from conflict_sched.workload.store.parquet import write

    settings = _settings(source, format_name, parts, keys)
    _check_output(out, (".parquet", ".pq"), overwrite, settings)
    if settings.warmup:
        raise InputError("workload.warmup is not stored in a workload. Set it in the scenario.")
    workload = load_workload(settings, cache=False)
    write(workload, out)
    _echo_headline(workload)
    _echo_report(workload)
    say(f"\nSaved {out}. In a scenario, name it in workload.path.")


@app.command()
def describe(
    source: Source = None,
    format_name: FormatName = None,
    parts: Parts = None,
    keys: Keys = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save plots as .png, .pdf or .svg.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    overwrite: Replace = False,
) -> None:
    """Show arrivals, job sizes, durations, container shapes and offered load."""
    from conflict_sched import workload as workloads
    from conflict_sched.workload.loading import load_workload

    settings = _settings(source, format_name, parts, keys)
    if plot:
        _check_output(plot, (".png", ".pdf", ".svg"), overwrite, settings)
    workload = load_workload(settings)
    figures = workloads.describe(workload)
    if as_json:
        typer.echo(json.dumps(figures, indent=2))
    else:
        _echo_headline(workload)
        _echo_figures(figures)
        _echo_report(workload)
    if plot:
        from conflict_sched.plotting import save

        save(workloads.plot(workload), plot)
        say(f"Saved {plot}.", err=as_json)


@app.command()
def fit(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .json file to write.")],
    source: Source = None,
    format_name: FormatName = None,
    parts: Parts = None,
    keys: Keys = None,
    overwrite: Replace = False,
) -> None:
    """Make a profile from a workload, from which synthetic ones like it can be drawn."""
    from conflict_sched.workload.loading import load_workload
    from conflict_sched.workload.synthetic import profile

    settings = _settings(source, format_name, parts, keys)
    _check_output(out, (".json",), overwrite, settings)
    workload = load_workload(settings)
    profile.write_profile(profile.fit(workload), out)
    _echo_headline(workload)
    say(f"Saved {out}. In a scenario, name it in workload.profile.")


def _settings(
    source: Path | None, format_name: str | None, parts: str | None, keys: list[str] | None
) -> "WorkloadSettings":
    from conflict_sched.workload.loading import settings_for

    given = {key.removeprefix("workload."): value for key, value in overrides(keys).items()}
    given |= {key: value for key, value in (("format", format_name), ("parts", parts)) if value}
    if source is None or source.suffix.lower() != ".toml":
        return settings_for(source, given)

    from conflict_sched.scenario.loading import load_scenario

    return load_scenario(source, {f"workload.{key}": one for key, one in given.items()}).workload


def _check_output(
    file: Path, suffixes: tuple[str, ...], overwrite: bool, settings: "WorkloadSettings"
) -> None:
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise InputError(f"{file} should be a file whose name ends in {' or '.join(suffixes)}.")
    if file.expanduser().resolve() == settings.path:
        raise InputError(f"{file} is the input. Choose another name.")
    check_file(file, overwrite)


def _echo_headline(workload: "Workload") -> None:
    machines = "no" if workload.machines is None else f"{len(workload.machines):,}"
    size = f"{len(workload.jobs):,} jobs, {workload.jobs['tasks'].sum():,} tasks"
    if (graph := workload.graph) is not None:
        size = f"{graph.workflows:,} workflows, {len(graph.parents):,} edges, {size}"
    say(f"{workload.name}: {size}, {machines} machines")


def _echo_figures(figures: dict[str, Any]) -> None:
    import pandas as pd

    from conflict_sched.workload.description import number

    if figures["distributions"]:
        say(f"Jobs arrive over {number(figures['hours'])} hours. Times below are seconds.\n")
        say(pd.DataFrame(figures["distributions"]).T.to_string(float_format=number) + "\n")
    for name, load in figures["offered_load"].items():
        capacity = figures["capacity"].get(name)
        share = f", or {load / capacity:.1%} of {number(capacity)}" if capacity else ""
        say(f"Offered load of {name}: {number(load)}{share}")
    if figures["offered_load"] and figures["capacity"]:
        say("Shares are of the workload's own machines, before [cluster] changes them.")


def _echo_report(workload: "Workload") -> None:
    from conflict_sched.workload.description import change_lines, import_lines

    if lines := import_lines(workload.report) + change_lines(workload.report):
        say("\n" + "\n".join(lines))

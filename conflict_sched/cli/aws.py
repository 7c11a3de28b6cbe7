"""`conflict-sched aws`: prepare a Ray cluster on AWS."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from conflict_sched.cli.output import say

app = typer.Typer(help="Prepare a Ray cluster on AWS.", no_args_is_help=True)


@app.command()
def config(
    region: Annotated[str, Option(help="Such as us-east-1.")],
    bucket: Annotated[str, Option(help="The S3 bucket for results. It must exist.")],
    ssh_from: Annotated[
        str, Option(metavar="RANGE", help="Your own IPv4 address or range, which alone may log in.")
    ],
    worker_type: Annotated[
        str,
        Option(metavar="A,B,...", help="Instance types of the workers, in order of preference."),
    ] = "c7i.4xlarge",
    head_type: Annotated[str, Option(help="Instance type of the head.")] = "m7i.xlarge",
    max_workers: Annotated[int, Option(help="The most workers at one time.")] = 4,
    spot: Annotated[bool, Option("--spot/--on-demand", help="How workers are bought.")] = True,
    image: Annotated[
        str | None, Option(metavar="AMI", help="An Ubuntu image. Without one: Ubuntu 24.04.")
    ] = None,
    name: Annotated[str, Option(help="Name of the cluster and its stack.")] = "conflict-sched",
    out: Annotated[Path, Option(metavar="DIR", help="Write the files here.")] = Path("aws"),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the files that --out already holds.")
    ] = False,
) -> None:
    """Write a Ray launcher file and the IAM policy it needs. Nothing is sent to AWS."""
    from conflict_sched.experiments.aws.launcher import Deployment, commands, write_deployment

    deployment = Deployment(
        name=name,
        region=region.lower(),
        bucket=bucket.removeprefix("s3://").rstrip("/"),
        ssh_from=ssh_from,
        head_type=head_type.lower(),
        worker_types=tuple(kind.strip() for kind in worker_type.lower().split(",")),
        max_workers=max_workers,
        spot=spot,
        image=image,
    )
    out = out.expanduser()
    write_deployment(deployment, out, overwrite)
    launch, tear_down = (
        "\n".join(f"  {line}" for line in part) for part in commands(deployment, out)
    )
    say(
        f"Wrote {out}. Check that your {'spot' if spot else 'on-demand'} quota in "
        f"{deployment.region} covers the workers' vCPUs: a new account's is 5.\n"
        f"To launch:\n{launch}\n"
        f"The head costs money until you tear it down:\n{tear_down}"
    )

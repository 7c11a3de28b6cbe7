"""`conflict-sched kubernetes`: the commands around runs on a real cluster."""

import shlex
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from conflict_sched.cli.options import Overwrite
from conflict_sched.cli.output import say
from conflict_sched.errors import InputError

app = typer.Typer(help="Run on a real Kubernetes cluster.", no_args_is_help=True)

Namespace = Annotated[str, Option(help="The namespace of the runs' pods.")]


@app.command()
def testbed(
    nodes: Annotated[int, Option(help="How many made-up nodes.")] = 100,
    cpu: Annotated[float, Option(help="Cores of each.")] = 4.0,
    memory: Annotated[float, Option(help="GiB of each.")] = 16.0,
    kube_scheduler: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also start a kube-scheduler of this name. May be repeated."),
    ] = None,
) -> None:
    """Run a cluster on this machine until Ctrl-C: real servers, and a stand-in for the kubelet."""
    from conflict_sched.testbed.bed import Testbed

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bed = Testbed(nodes, cpu=cpu, memory=memory, kube_schedulers=kube_scheduler or ())
    with suppress(KeyboardInterrupt), bed:
        keys = (shlex.quote(f"{key}={value}") for key, value in bed.overrides.items())
        say(
            "The test bed is ready, and Ctrl-C stops it. To run a scenario there, add:\n"
            f"  --set {' --set '.join(keys)}\n"
            f"For kubectl: --kubeconfig {shlex.quote(str(bed.admin_kubeconfig))}"
        )
        bed.wait()


@app.command()
def access(
    namespace: Namespace,
    user: Annotated[str, Option(help="A user, or system:serviceaccount:NAMESPACE:NAME.")],
) -> None:
    """Print the least RBAC rules that a run needs, for `kubectl apply -f -`. Nothing is sent."""
    import yaml

    from conflict_sched.apiserver.access import access_objects
    from conflict_sched.scenario.tables.kubernetes import valid

    objects = access_objects(valid("namespace", namespace), user)
    say(yaml.safe_dump_all(objects, sort_keys=False, default_flow_style=None).rstrip())


@app.command()
def clean(
    context: Annotated[str, Option(help="The kubeconfig's context.")],
    namespace: Namespace,
    run: Annotated[str | None, Option(metavar="ID", help="The run whose pods to delete.")] = None,
    everything: Annotated[
        bool, Option("--all", help="Those of every run in the namespace, even one that goes on.")
    ] = False,
    kubeconfig: Annotated[Path | None, Option(help="Default: as for kubectl.")] = None,
) -> None:
    """Delete the pods that a killed run has left. With no run named, list those that have any."""
    from conflict_sched.apiserver.client import ApiServer
    from conflict_sched.apiserver.own_pods import OwnPods, runs_in
    from conflict_sched.scenario.tables.kubernetes import KubernetesSettings, valid

    if run is not None and everything:
        raise InputError("Give --run or --all, but not both.")
    namespace = valid("namespace", namespace)
    with closing(ApiServer(kubeconfig, context, KubernetesSettings().timeout)) as server:
        found = runs_in(server, namespace)
        for name, pods in found.items():
            if everything or name == run:
                deleted = OwnPods(server, namespace, name).delete_all()
                say(f"Deleted {deleted:,} pods of run {name}.")
            else:
                say(f"Run {name} has {pods:,} pods. To delete them, add --run {name}")
    if not found or (run is not None and run not in found):
        say(f"{'No run has any' if run is None else f'Run {run} has no'} pods in {namespace}.")


@app.command()
def calibrate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a run on a cluster.")],
    out: Annotated[Path, Option(metavar="DIR", help="Write the scenario and its jobs here.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a scenario that simulates a run, with its measured decision times and lag."""
    from conflict_sched.engine.kubernetes import calibration

    say(f"Wrote {calibration.calibrate(folder, out, overwrite=overwrite)}")

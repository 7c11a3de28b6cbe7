"""A run on a cluster from start to end: its checks, its notice, and the removal of its pods.

The cell stays in the caller's process. Credentials then never reach Ray, and a run that is killed
makes no further pod.
"""

import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from conflict_sched.apiserver.client import ApiServer, Refusal
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.engine.actors.cell import unpack_record
from conflict_sched.engine.actors.remote import Remote
from conflict_sched.engine.kubernetes.cell import ClusterCell
from conflict_sched.engine.kubernetes.checks import check_pods, check_run, most_pods
from conflict_sched.engine.kubernetes.nodes import list_nodes, machines_of, on_machines
from conflict_sched.engine.kubernetes.specs import PodSpecs
from conflict_sched.errors import InputError, RunError, printable
from conflict_sched.progress import progress
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.kubernetes import KubernetesSettings
from conflict_sched.simulation.assembly import set_up
from conflict_sched.simulation.setup import Setup
from conflict_sched.workload.model.workload import Workload

Schedulers = Callable[[Setup], AbstractContextManager[list[Remote]]]


def run_on_cluster(scenario: Scenario, workload: Workload, schedulers: Schedulers) -> Record:
    settings = scenario.kubernetes
    with _connected(settings) as pods:
        try:
            nodes = list_nodes(pods.server, settings.nodes)
            setup, _ = set_up(*on_machines(scenario, workload, machines_of(nodes)))
            specs = PodSpecs(setup, nodes)
            check_run(setup)
            check_pods(pods, setup, specs)
        except Refusal as refusal:
            hint = " `conflict-sched kubernetes access` prints what a run needs."
            raise InputError(f"{refusal}." + hint * (refusal.code == 403)) from None
        print(printable(_notice(pods, setup)), flush=True)
        cell = ClusterCell(pods, specs, nodes)
        with schedulers(setup) as remotes, _leaving_nothing(pods, settings), closing(cell):
            cell.prepare(setup.scenario, setup.workload, remotes)
            with progress("Scheduling", len(workload.jobs)) as report:
                while (closed := cell.take_turn()) is not None:
                    report(closed)
            return unpack_record(cell.finish())


@contextmanager
def _connected(settings: KubernetesSettings, **run: str) -> Iterator[OwnPods]:
    if settings.context is None or settings.namespace is None:
        raise InputError(
            "The kubernetes engine creates pods, and only where you say. Set kubernetes.context "
            "and kubernetes.namespace. `conflict-sched kubernetes testbed` starts a cluster to try."
        )
    with closing(ApiServer(settings.kubeconfig, settings.context, settings.timeout)) as server:
        yield OwnPods(server, settings.namespace, **run)


@contextmanager
def _leaving_nothing(pods: OwnPods, settings: KubernetesSettings) -> Iterator[None]:
    """The run's own client is closed by now, so that none of its requests is repeated."""
    try:
        yield
    finally:
        try:
            with _connected(settings, run=pods.run) as again, progress("Removing the run's pods"):
                again.server.is_known = True
                again.delete_all()
        except (RunError, InputError, KeyboardInterrupt) as error:
            # An error here would take the place of the run's result, or of the cause of its end.
            warnings.warn(
                f"The run's pods could not all be removed. {error} To remove them:\n"
                f"  {_clean_command(pods, settings)}",
                stacklevel=1,
            )
            if isinstance(error, KeyboardInterrupt):
                raise


def _clean_command(pods: OwnPods, settings: KubernetesSettings) -> str:
    options = {
        "kubeconfig": settings.kubeconfig,
        "context": settings.context,
        "namespace": pods.namespace,
        "run": pods.run,
    }
    given = (f"--{name}={shlex.quote(str(value))}" for name, value in options.items() if value)
    return f"conflict-sched kubernetes clean {' '.join(given)}"


def _notice(pods: OwnPods, setup: Setup) -> str:
    settings = setup.scenario.kubernetes
    asked = setup.jobs.widest @ setup.shape
    if len(ranges := setup.workload.cpu_ranges()):
        asked[0] = max(asked[0], setup.jobs.widest @ ranges[:, 1])
    held = zip(setup.workload.resources, asked, setup.capacity.sum(axis=0), strict=False)
    amounts = ", ".join(f"{name} {min(one, all_):,.4g}" for name, one, all_ in held)
    return (
        f"Run {pods.run} will create up to {most_pods(setup):,} pods in the namespace "
        f"{pods.namespace} of the context {settings.context} ({pods.server.host}), and replace any "
        f"that are lost or refused, within a cap of {settings.max_pods:,} pods and "
        f"{settings.max_seconds:,} s. "
        f"On its {len(setup.machines):,} nodes they hold at most: {amounts}. If it is killed:\n"
        f"  {_clean_command(pods, settings)}"
    )

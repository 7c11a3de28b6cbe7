"""Starts the Ray tasks of real containers."""

import pickle
import time
from typing import Any

import cloudpickle

from conflict_sched.engine.live.containers import ContainerWork
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.tables.live import LiveSettings


class Launcher:
    def __init__(self, settings: LiveSettings) -> None:
        import ray

        most = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        if most < settings.container_cpus:
            raise InputError(
                f"live.container_cpus is {settings.container_cpus:g}, but no Ray node has more "
                f"than {most:g} CPUs, so no container would ever start. Lower it, or add workers."
            )

        # A local function travels by value, so a worker starts without loading the simulator.
        def container(work: bytes | None, job_id: Any, machine: Any, seconds: float) -> str:
            if work is None:
                time.sleep(seconds)
            else:
                pickle.loads(work).method("__call__")(job_id, machine, seconds)
            return ray.get_runtime_context().get_node_id()

        self._settings = settings
        self._remote = ray.remote(num_cpus=settings.container_cpus)(container)
        own = isinstance(settings.containers, Custom)
        self._work = ray.put(cloudpickle.dumps(settings.containers)) if own else None

    def launch(self, task: ContainerWork) -> Any:
        seconds = task.duration / self._settings.speed
        return self._remote.remote(self._work, task.job_id, task.machine, seconds)

    def cancel(self, awaited: Any) -> None:
        import ray

        # Without force, a task that is inside a long call would keep its CPUs to the end of that.
        ray.cancel(awaited, force=True)

    def node_of(self, task: ContainerWork, returned: Any) -> str:
        """Where a task that has ended ran. Ray has already tried again if its node was lost."""
        import ray

        try:
            return ray.get(returned)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise RunError(
                f"A container ({self._settings.containers}) of job {task.job_id} failed "
                f"({type(cause).__name__}: {cause})."
            ) from error

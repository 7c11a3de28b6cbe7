"""What the API server adds to a pod as it is created, from the other objects in the files."""

from collections import Counter, defaultdict

from conflict_sched.workload.formats.kubernetes import schema
from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.formats.kubernetes.schema import Container, Pod, PodSpec, parsed_all

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Admission:
    def __init__(self, objects: list[Object], unmodelled: Counter[str]) -> None:
        self._unmodelled = unmodelled
        classes = parsed_all(schema.PriorityClass, objects)
        self._classes = {one.metadata.name: (one.value, one.preemption_policy) for one in classes}
        self._classes |= {name: (value, "") for name, value in _SYSTEM_CLASSES.items()}
        defaults = ((one.value, one.preemption_policy) for one in classes if one.global_default)
        self._classes[""] = min(defaults, default=(0, ""))
        self._runtimes = {o.metadata.name: o for o in parsed_all(schema.RuntimeClass, objects)}
        self._requests: dict[str, dict[str, float]] = defaultdict(dict)
        for one in parsed_all(schema.LimitRange, objects):
            for limit in one.spec.limits:
                if limit.type == "Container":
                    usual = limit.min | limit.max | limit.default | limit.default_request
                    namespace = one.metadata.namespace
                    self._requests[namespace] = usual | self._requests[namespace]

    def priority(self, spec: PodSpec, count: int) -> tuple[int, bool]:
        """The priority of `count` such pods, and whether they may evict."""
        value, policy = self._classes.get(spec.priority_class_name, (0, ""))
        if spec.priority is not None:  # it has been admitted, perhaps before a default was set
            value, policy = spec.priority, policy if spec.priority_class_name else ""
        elif spec.priority_class_name not in self._classes:
            self._unmodelled["priority class that the files do not define"] += count
        return value, (spec.preemption_policy or policy) != "Never"

    def admitted(self, pod: Pod) -> Pod:
        """A manifest with its namespace's default requests, and what its RuntimeClass adds."""
        spec, usual = pod.spec, self._requests[pod.metadata.namespace]
        changes: dict[str, object] = {
            name: [_with_requests(one, usual) for one in getattr(spec, name)]
            for name in ("containers", "init_containers")
            if usual
        }
        if runtime := self._runtimes.get(spec.runtime_class_name):
            changes |= {
                "overhead": runtime.overhead.pod_fixed,
                "node_selector": spec.node_selector | runtime.scheduling.node_selector,
                "tolerations": spec.tolerations + runtime.scheduling.tolerations,
            }
        elif spec.runtime_class_name:
            self._unmodelled["runtime class that the files do not define"] += 1
        return pod.model_copy(update={"spec": spec.model_copy(update=changes)})


def _with_requests(container: Container, usual: dict[str, float]) -> Container:
    requests = usual | container.resources.asked
    return container.model_copy(
        update={"resources": schema.Resources.model_construct(requests=requests)}
    )

"""The fields of Kubernetes' objects that are read. All others are ignored."""

import re
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic.alias_generators import to_camel

from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.limits import MAX_TASKS_PER_JOB
from conflict_sched.workload.parsing.json_files import checked
from conflict_sched.workload.parsing.quantities import GIB, quantity
from conflict_sched.workload.parsing.tables import plain_name

_GPU = re.compile(r".+/(gpu|gpu-count)|gpu\.intel\.com/(i915|xe)")
_BYTES = re.compile(r"memory|ephemeral-storage|hugepages-.+")


def _in_our_units(amounts: dict[str, float]) -> dict[str, float]:
    """Sizes in GiB, every vendor's GPUs as `gpu`, and names as a table's columns have them."""
    ours: dict[str, float] = {}
    for name, amount in amounts.items():
        key = "gpu" if _GPU.fullmatch(name) else plain_name(name)
        ours[key] = ours.get(key, 0) + amount / (GIB if _BYTES.fullmatch(name.lower()) else 1)
    return ours


def _label_text(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    if re.search("[;=]", text):
        raise ValueError("A label cannot hold ; or =")
    return text


Amounts = Annotated[
    dict[str, Annotated[float, BeforeValidator(quantity)]], AfterValidator(_in_our_units)
]
Label = Annotated[str, BeforeValidator(_label_text)]
Instant = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]
Count = Annotated[int, Field(ge=0, le=MAX_TASKS_PER_JOB)]
Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class Part(BaseModel):
    # Python's client writes the fields' names with underscores, and null for all that is absent.
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = "default"
    creation_timestamp: Instant | None = None
    labels: dict[Label, Label] = {}
    owner_references: list[Any] = []


class Resources(Part):
    requests: Amounts = {}
    limits: Amounts = {}

    @property
    def asked(self) -> Counter[str]:
        """A limit with no request is the request."""
        return Counter(self.limits | self.requests)


class Port(Part):
    host_port: int = 0


class Container(Part):
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: list[Port] = []


class Expression(Part):
    key: Label
    operator: str
    values: list[Label] = []


class Term(Part):
    match_expressions: list[Expression] = []
    match_fields: list[Any] = []


class Terms(Part):
    node_selector_terms: list[Term] = []


def _rule(strength: str) -> AliasChoices:
    name = f"{strength}_during_scheduling_ignored_during_execution"
    return AliasChoices(to_camel(name), name)


class PodAffinity(Part):
    required: list[Any] = Field([], validation_alias=_rule("required"))
    preferred: list[Any] = Field([], validation_alias=_rule("preferred"))


class NodeAffinity(Part):
    required: Terms = Field(Terms(), validation_alias=_rule("required"))
    preferred: list[Any] = Field([], validation_alias=_rule("preferred"))


class Affinity(Part):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Volume(Part):
    persistent_volume_claim: Any = None


class PodSpec(Part):
    containers: list[Container]
    init_containers: list[Container] = []
    resources: Resources = Resources()
    overhead: Amounts = {}
    priority: Priority | None = None
    priority_class_name: str = ""
    scheduler_name: str = "default-scheduler"
    restart_policy: str = "Always"
    node_name: str = ""
    node_selector: dict[Label, Label] = {}
    affinity: Affinity = Affinity()
    topology_spread_constraints: list[Any] = []
    resource_claims: list[Any] = []
    volumes: list[Volume] = []


class Stretch(Part):
    started_at: Instant | None = None
    finished_at: Instant | None = None


class ContainerState(Part):
    running: Stretch | None = None
    terminated: Stretch | None = None


class ContainerStatus(Part):
    state: ContainerState = ContainerState()


class Condition(Part):
    type: str = ""
    status: str = ""
    last_transition_time: Instant | None = None


class PodStatus(Part):
    phase: str = ""
    start_time: Instant | None = None
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Part):
    metadata: Metadata = Metadata()
    spec: PodSpec
    status: PodStatus = PodStatus()


class ControllerSpec(Part):
    template: Pod
    replicas: Count | None = None
    parallelism: Count = 1
    completions: Count | None = None


class Controller(Part):
    metadata: Metadata = Metadata()
    spec: ControllerSpec


class PriorityClass(Part):
    metadata: Metadata
    value: Priority


class Taint(Part):
    effect: str = ""


class NodeSpec(Part):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(Part):
    allocatable: Amounts = {}
    capacity: Amounts = {}
    conditions: list[Condition] = []


class Node(Part):
    metadata: Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus


P = TypeVar("P", bound=Part)


def parsed(model: type[P], one: Object) -> P:
    return checked(model, one.fields, one.where)


def label_text(labels: dict[str, str]) -> str:
    return ";".join(f"{key}={value}" for key, value in sorted(labels.items()))


def counted(names: Counter[str]) -> str:
    """As "host port (3), pod affinity (1)"."""
    return ", ".join(f"{name} ({count:,})" for name, count in sorted(names.items()) if count)

"""The fields of Kubernetes' objects that are read. All others are ignored."""

import math
import re
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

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
from conflict_sched.workload.model.selectors import LETTER, NAME
from conflict_sched.workload.parsing.json_files import checked
from conflict_sched.workload.parsing.quantities import GIB, quantity
from conflict_sched.workload.parsing.tables import plain_name

DEFAULT_SCHEDULER = "default-scheduler"
_GPU = re.compile(r".+/(gpu|gpu-count)|gpu\.intel\.com/(i915|xe)")
_BYTES = re.compile(r"memory|ephemeral-storage|hugepages-.+")
#: Kinds of volume that tie a pod to a zone or count against a node's limit of disks.
_DISKS = ("ephemeral", "awselasticblockstore", "gcepersistentdisk", "azuredisk", "iscsi", "rbd")


def resource_name(name: str) -> str:
    """Every vendor's GPUs are `gpu`, and other names are as a table's columns have them."""
    return "gpu" if _GPU.fullmatch(name) else plain_name(name)


def counts_bytes(name: str) -> bool:
    return bool(_BYTES.fullmatch(name.lower()))


def _in_our_units(amounts: dict[str, float]) -> dict[str, float]:
    """Sizes are in GiB."""
    ours: dict[str, float] = {}
    for name, amount in amounts.items():
        key = resource_name(name)
        # Kubernetes rounds up, to bytes and to thousandths of all else.
        if counts_bytes(name):
            amount = math.ceil(round(amount, 3)) / GIB
        else:
            amount = math.ceil(round(amount * 1000, 6)) / 1000
        ours[key] = ours.get(key, 0) + amount
    return ours


def _label_text(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    if re.search("[;=]", text):
        raise ValueError("A label cannot hold ; or =")
    return text


def _word(text: str) -> str:
    if not re.fullmatch(f"{LETTER}*", text):
        raise ValueError("It cannot hold a space or any of , | ! ( ) < > *")
    return text


Amounts = Annotated[
    dict[str, Annotated[float, BeforeValidator(quantity)]], AfterValidator(_in_our_units)
]
Label = Annotated[str, BeforeValidator(_label_text)]
#: A key or a value that is written into a selector, where these marks have a meaning.
Word = Annotated[str, BeforeValidator(_label_text), AfterValidator(_word)]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Policy = Literal["Honor", "Ignore"]
Instant = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]
Count = Annotated[int, Field(ge=0, le=MAX_TASKS_PER_JOB)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]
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


class Owner(Part):
    kind: str = ""


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = "default"
    creation_timestamp: Instant | None = None
    labels: dict[Label, Label] = {}
    annotations: dict[str, Any] = {}
    owner_references: list[Owner] = []

    @property
    def keys(self) -> list[str]:
        return [*self.labels, *self.annotations]


class Resources(Part):
    requests: Amounts = {}
    limits: Amounts = {}

    @property
    def asked(self) -> dict[str, float]:
        """A limit with no request is the request."""
        return self.limits | self.requests


class Port(Part):
    host_port: int = 0
    container_port: int = 0


class Container(Part):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: list[Port] = []


class Expression(Part):
    key: Word
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[Word] = []

    @model_validator(mode="after")
    def _has_its_values(self) -> Self:
        if self.operator in ("In", "NotIn") and not self.values:
            raise ValueError(f"{self.operator} needs a value")
        if self.operator in ("Gt", "Lt") and not re.fullmatch(
            r"[+-]?\d{1,19}", ",".join(self.values)
        ):
            raise ValueError(f"{self.operator} needs one whole number")
        return self


class FieldExpression(Expression):
    @model_validator(mode="after")
    def _is_of_the_name(self) -> Self:
        if self.key != NAME:
            raise ValueError(f"The only field that nodes are selected by is {NAME}")
        return self


class Term(Part):
    match_expressions: list[Expression] = []
    match_fields: list[FieldExpression] = []


class Terms(Part):
    node_selector_terms: list[Term] = []


class Preference(Part):
    weight: Annotated[int, Field(ge=0, le=100)]
    preference: Term = Term()


class LabelSelector(Part):
    match_labels: dict[Word, Word] = {}
    match_expressions: list[Expression] = []


class PodTerm(Part):
    topology_key: Annotated[Word, Field(min_length=1)]
    label_selector: LabelSelector | None = None
    match_label_keys: list[Word] = []
    mismatch_label_keys: list[Word] = []
    namespaces: list[Word] = []
    namespace_selector: LabelSelector | None = None


class Spread(PodTerm):
    max_skew: Positive = 1
    min_domains: Positive = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    node_affinity_policy: Policy = "Honor"
    node_taints_policy: Policy = "Ignore"

    @property
    def is_hard(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"


class Toleration(Part):
    key: Word = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: Word = ""
    effect: Effect | Literal[""] = ""
    toleration_seconds: int | None = None


def _rule(strength: str) -> AliasChoices:
    name = f"{strength}_during_scheduling_ignored_during_execution"
    return AliasChoices(to_camel(name), name)


class PodAffinity(Part):
    required: list[Any] = Field([], validation_alias=_rule("required"))
    preferred: list[Any] = Field([], validation_alias=_rule("preferred"))


class PodAntiAffinity(PodAffinity):
    required: list[PodTerm] = Field([], validation_alias=_rule("required"))


class NodeAffinity(Part):
    required: Terms | None = Field(None, validation_alias=_rule("required"))
    preferred: list[Preference] = Field([], validation_alias=_rule("preferred"))


class Affinity(Part):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAntiAffinity = PodAntiAffinity()


class Volume(Part):
    model_config = ConfigDict(extra="allow")
    persistent_volume_claim: Any = None

    @property
    def is_attached(self) -> bool:
        kinds = (key.replace("_", "").lower() for key in self.model_extra or ())
        return self.persistent_volume_claim is not None or any(kind in _DISKS for kind in kinds)


class PodSpec(Part):
    containers: list[Container]
    init_containers: list[Container] = []
    resources: Resources = Resources()
    overhead: Amounts = {}
    priority: Priority | None = None
    priority_class_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    restart_policy: str = "Always"
    node_name: str = ""
    node_selector: dict[Label, Label] = {}
    affinity: Affinity = Affinity()
    tolerations: list[Toleration] = []
    topology_spread_constraints: list[Spread] = []
    preemption_policy: str = ""
    runtime_class_name: str = ""
    scheduling_gates: list[Any] = []
    host_network: bool = False
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int = 0
    workload_ref: Any = None
    resource_claims: list[Any] = []
    volumes: list[Volume] = []


class Stretch(Part):
    started_at: Instant | None = None
    finished_at: Instant | None = None


class ContainerState(Part):
    running: Stretch | None = None
    terminated: Stretch | None = None


class ContainerStatus(Part):
    name: str = ""
    resources: Resources = Resources()
    allocated_resources: Amounts = {}
    state: ContainerState = ContainerState()


class Condition(Part):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Instant | None = None


class PodStatus(Part):
    phase: str = ""
    resize: str = ""
    nominated_node_name: str = ""
    start_time: Instant | None = None
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Part):
    metadata: Metadata = Metadata()
    spec: PodSpec
    status: PodStatus = PodStatus()


class Described(Part):
    """Any object."""

    metadata: Metadata = Metadata()
    status: dict[str, Any] = {}


class ControllerSpec(Part):
    template: Pod
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    active_deadline_seconds: int = 0
    pod_management_policy: str = ""
    volume_claim_templates: list[Any] = []


class Controller(Part):
    metadata: Metadata = Metadata()
    spec: ControllerSpec


class CronJobSpec(Part):
    job_template: Controller
    suspend: bool = False


class CronJob(Part):
    metadata: Metadata = Metadata()
    spec: CronJobSpec


class Namespace(Part):
    metadata: Metadata


class PriorityClass(Part):
    metadata: Metadata
    value: Priority
    global_default: bool = False
    preemption_policy: str = ""


class Overhead(Part):
    pod_fixed: Amounts = {}


class Scheduling(Part):
    node_selector: dict[Label, Label] = {}
    tolerations: list[Toleration] = []


class RuntimeClass(Part):
    metadata: Metadata
    overhead: Overhead = Overhead()
    scheduling: Scheduling = Scheduling()


class Limit(Part):
    type: str = ""
    min: Amounts = {}
    max: Amounts = {}
    default: Amounts = {}
    default_request: Amounts = {}


class Limits(Part):
    limits: list[Limit] = []


class LimitRange(Part):
    metadata: Metadata = Metadata()
    spec: Limits = Limits()


class Taint(Part):
    key: Annotated[Word, Field(min_length=1)]
    value: Word = ""
    effect: Effect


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


def parsed_all(model: type[P], objects: list[Object]) -> list[P]:
    """The objects of the kind that the model is named after."""
    return [parsed(model, one) for one in objects if one.kind == model.__name__]


def label_text(labels: dict[str, str]) -> str:
    return ";".join(f"{key}={value}" for key, value in sorted(labels.items()))


def counted(names: Counter[str]) -> str:
    """As "host port (3), pod affinity (1)"."""
    return ", ".join(f"{name} ({count:,})" for name, count in sorted(names.items()) if count)

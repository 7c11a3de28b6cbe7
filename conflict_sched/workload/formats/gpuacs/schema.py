"""What GPUACS's JSON files hold."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from conflict_sched.settings import MAX_SECONDS
from conflict_sched.workload.parsing.json_files import Entry

_OUR_NAMES = {"vcpu": "cpu", "ram": "memory"}


def our_name(name: str) -> str:
    """What a resource of GPUACS is called here."""
    return _OUR_NAMES.get(name, name)


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("It must be a number")
    return value


Amount = Annotated[float, Field(ge=0, le=1e15), BeforeValidator(_no_flag)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_flag)]
Ticks = Annotated[Amount, Field(le=MAX_SECONDS), AfterValidator(int)]
Name = Annotated[str, Field(min_length=1), AfterValidator(str.lower)]
Id = Annotated[str, Field(coerce_numbers_to_str=True)]


class Ranges(Entry):
    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for low in (key for key in type(self).model_fields if key.endswith("_min")):
            high = low.removesuffix("min") + "max"
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"Its {low} is above its {high}")
        return self


class Container(Ranges):
    name: Id = ""
    pod: Whole


class Link(Ranges):
    source: Whole
    destination: Whole
    bandwidth_min: Amount
    bandwidth_max: Amount


class Task(Entry):
    id: Id
    submission: Ticks
    duration: Annotated[Ticks, AfterValidator(lambda ticks: max(ticks, 1))]
    deadline: Ticks = 0
    early: Ticks = 0
    containers: list[Container]
    links: list[Link] = Field([])

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.early > self.duration:
            raise ValueError("It cannot end early by more than its duration")
        if 0 < self.deadline < self.submission:
            raise ValueError("Its deadline is before its submission. A deadline is an instant")
        pods = sorted({container.pod for container in self.containers})
        if pods[0] > 1 or pods[-1] - pods[0] >= len(pods):
            raise ValueError(f"Number its pods from 0 or 1 without a gap, unlike {pods[:20]}")
        for end in (end for link in self.links for end in (link.source, link.destination)):
            if not 1 <= end <= len(self.containers):
                raise ValueError(
                    f"A link ends at container {end}. Ends are positions in the list of "
                    f"containers, from 1 to {len(self.containers)}"
                )
        return self


class Host(Entry):
    id: Id


class Topology(Entry):
    type: Name
    size: Whole
    level: Whole | None = None


class DataCentre(Entry):
    topology: Topology | None = None


class Resource(Entry):
    name: Name


class Resources(Entry):
    resources: list[Resource]


def requests_model(resources: list[str]) -> Any:
    """The model of a file of requests. A container's bandwidth follows from its links."""
    names = [name for name in resources if name != "bandwidth"]
    ranges: dict[str, Any] = {f"{n}_{end}": (Amount, ...) for n in names for end in ("min", "max")}
    container = create_model("container", __base__=Container, **ranges)
    task = create_model("task", __base__=Task, containers=_some(container))
    return create_model("requests", __base__=Entry, tasks=_some(task))


def data_centre_model(resources: list[str]) -> Any:
    capacities: dict[str, Any] = dict.fromkeys(resources, (Amount, ...))
    host = create_model("host", __base__=Host, **capacities)
    return create_model("data centre", __base__=DataCentre, hosts=_some(host))


def _some(model: Any) -> Any:
    return list[model], Field(min_length=1)

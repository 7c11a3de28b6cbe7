"""The [ranking] table of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, field_validator, model_validator

from conflict_sched.devices import Device
from conflict_sched.errors import suggestion
from conflict_sched.scenario.weights import (
    PRESETS,
    by_name,
    from_pairwise,
    positions,
)
from conflict_sched.settings import Location, Seconds, Settings, Share

Number = Annotated[float, Strict()]
_SOURCES = ("preset", "weights", "pairwise", "weights_file")


class RankingSettings(Settings):
    """The [ranking] table."""

    top: Annotated[int, Strict()] = Field(
        1,
        ge=1,
        le=2**31,
        description="Scoring placements draw each container's machine among this many of the best.",
    )

    preset: str | None = Field(
        None,
        description="How ahp, ahpg and topsis weigh cpu, memory, bandwidth and containers: "
        f"{', '.join(f'{name} {weights}' for name, weights in PRESETS.items())}. Default: flat.",
    )
    weights: dict[str, Number] | None = Field(
        None,
        description="Instead of a preset: those weights by name. One that is left out is 0. "
        "GPUACS's names vcpu, ram and allocated_resources work too.",
    )
    pairwise: dict[str, tuple[Number | str, ...]] | None = Field(
        None, description="Instead of a preset: each criterion's row of a pairwise matrix."
    )
    weights_file: Location | None = Field(
        None, description="Instead of a preset: a GPUACS file of weights or of a hierarchy."
    )
    costs: tuple[str, ...] = Field(
        ("cpu",), description="The criteria of which topsis prefers less."
    )
    device: Device = Field(
        "auto", description="Where ahpg, topsis and clustering run. auto: on a GPU if there is one."
    )

    subtract_request: bool = Field(
        False, description="lrp scores what is free after placement, as Kubernetes does."
    )
    dics_weights: tuple[Share, Share, Share, Share, Share] = Field(
        (0.2,) * 5, description="Of the CPU, memory and disk in use, containers and bandwidth."
    )
    rccs_groups: Annotated[int, Strict()] = Field(
        3, ge=1, le=100, description="The size classes into which rccs sorts machines."
    )
    typical: Literal["arrivals", "workload"] = Field(
        "arrivals",
        description="The jobs from which fgd takes its typical shapes: those that have arrived, or "
        "all, which is knowledge of the future.",
    )
    typical_file: Location | None = Field(
        None, description="Instead of those: a jobs table, such as one of earlier jobs."
    )
    mismatch_slowdown: Number = Field(
        3.6,
        ge=1,
        le=1e6,
        description="How many times longer a task runs on a machine without its GPU model.",
    )
    links: tuple[tuple[str | int, str | int, Seconds], ...] = Field(
        (),
        description="The network over which datasets travel, as [end, end, seconds]. An end that "
        "is not a machine is a switch.",
    )
    require_node_label: bool = Field(
        False, description="Location labels count only on machines labelled node.geolocate.io."
    )

    @field_validator("preset")
    @classmethod
    def _known_preset(cls, name: str | None) -> str | None:
        if name is not None and name not in PRESETS:
            raise ValueError(f"{name!r} is not a preset. {suggestion(name, PRESETS)}")
        return name

    @field_validator("weights")
    @classmethod
    def _usable_weights(cls, weights: dict[str, float] | None) -> dict[str, float] | None:
        if weights is not None:
            by_name(weights, weights.values())
        return weights

    @field_validator("pairwise")
    @classmethod
    def _consistent_matrix(cls, rows: dict[str, tuple[float | str, ...]] | None) -> object:
        if rows is not None:
            from_pairwise(rows)
        return rows

    @field_validator("costs")
    @classmethod
    def _known_costs(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        positions(names)
        return names

    @field_validator("dics_weights")
    @classmethod
    def _some_weight(cls, weights: tuple[float, ...]) -> tuple[float, ...]:
        if not any(weights):
            raise ValueError("at least one weight must be above 0.")
        return weights

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [f"ranking.{key}" for key in _SOURCES if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each set the weights. Keep one.")
        return self

"""A scenario: everything that determines a run, read from TOML and checked."""

import hashlib
import json
import pickle
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, Literal, get_args

from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario import pickling
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.examples import scenario_file
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.cluster import ClusterSettings, FailureSettings
from conflict_sched.scenario.tables.kubernetes import KubernetesSettings
from conflict_sched.scenario.tables.live import LiveSettings
from conflict_sched.scenario.tables.moldable import MoldableSettings
from conflict_sched.scenario.tables.pods import PodSettings
from conflict_sched.scenario.tables.predictor import PredictorSettings
from conflict_sched.scenario.tables.probes import ProbeSettings
from conflict_sched.scenario.tables.quota import QuotaSettings
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.scenario.tables.schedulers import SchedulerSettings, SchedulersSettings
from conflict_sched.scenario.tables.simulation import CommitSettings, JobSettings, RunSettings
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.settings import FileText, Seed, Settings
from conflict_sched.workload.settings import WorkloadSettings

MAX_BYTES = 10_000_000


class Scenario(Settings):
    """Every table of a scenario file, with defaults filled in."""

    format_version: Literal[1] = Field(1, description="Of the scenario format.")
    seed: Seed = Field(
        0, description="Seeds synthetic jobs, the machines, the spread of jobs and the policies."
    )
    workload: WorkloadSettings = Field(default_factory=WorkloadSettings, validate_default=True)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    failures: FailureSettings = Field(default_factory=FailureSettings)
    schedulers: SchedulersSettings = Field(default_factory=SchedulersSettings)
    commit: CommitSettings = Field(default_factory=CommitSettings)
    jobs: JobSettings = Field(default_factory=JobSettings)
    run: RunSettings = Field(default_factory=RunSettings)
    live: LiveSettings = Field(default_factory=LiveSettings)
    kubernetes: KubernetesSettings = Field(default_factory=KubernetesSettings)
    ranking: RankingSettings = Field(default_factory=RankingSettings)
    quota: QuotaSettings = Field(default_factory=QuotaSettings)
    moldable: MoldableSettings = Field(default_factory=MoldableSettings)
    predictor: PredictorSettings = Field(default_factory=PredictorSettings)
    pods: PodSettings = Field(default_factory=PodSettings)
    probes: ProbeSettings = Field(default_factory=ProbeSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)

    #: What has been read from the files that it names, so that other machines need no copies.
    _files: dict[tuple[Path, str], Any] = PrivateAttr(default_factory=dict)
    #: The file's, where users' modules are looked for.
    _folder: Path | None = PrivateAttr(None)

    @field_validator("workload")
    @classmethod
    def _drawn_by_seed(cls, table: WorkloadSettings, info: ValidationInfo) -> WorkloadSettings:
        return table.for_run(info.data.get("seed", 0))

    def __getstate__(self) -> dict[Any, Any]:
        # Ray's own pickler would write the paths as only this operating system can read them.
        return {"pickled": pickling.dumps(super().__getstate__())}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(pickle.loads(state["pickled"]))

    def read(self, path: Path, reader: Any) -> Any:
        """`reader(path)`, once. The answer travels with the scenario and those derived from it."""
        key = (path, reader.__qualname__)
        if key not in self._files:
            self._files[key] = reader(path)
        return self._files[key]

    def resolved(self) -> dict[str, Any]:
        """All keys with their values, as TOML can hold them."""
        return _plain(self._with_defaults(), str)

    def resolved_for_any_seed(self) -> dict[str, Any]:
        """Likewise, for an experiment over seeds: jobs that follow the seed go on doing so."""
        values = self.resolved()
        if self.workload.follows_run:
            del values["workload"]["seed"]
        return values

    def plays_placement_game(self, scheduler: str) -> bool:
        """There is no game without rivals, nor for a placement that has no scores to weigh."""
        settings = self.schedulers.of(scheduler)
        policy = settings.placement_game and built_in("placement", settings.placement)
        return bool(policy and policy.can_weigh and self.commit.traits.conflicts)

    def own_choices(self, settings: SchedulerSettings) -> dict[str, Custom]:
        """The user's own policies among those that make one scheduler's decisions, by kind."""
        choices = settings.choices() | {"preemption": self.commit.preempt}
        return {kind: one for kind, one in choices.items() if isinstance(one, Custom)}

    def own_policies(self) -> list[Custom]:
        """Every policy of the user's own that it names, queues included."""
        choices = [*(choice for _, choice in self.schedulers.policies()), self.commit.preempt]
        return [one for one in dict.fromkeys(choices) if isinstance(one, Custom)]

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Lets users' policies import their own files while they run."""
        with ExitStack() as stack:
            for choice in self.own_policies():
                stack.enter_context(choice.importing())
            yield

    def fingerprint(self) -> str:
        """Equal for scenarios that give the same result on the same workload."""

        def identify(value: Custom | Path) -> str:
            return value.version if isinstance(value, Custom) else self.read(value, _digest)

        values = self._with_defaults()
        del values["run"]["address"], values["workload"]["path"], values["workload"]["profile"]
        # Its path tells clusters apart. A digest of its text would be one of credentials.
        values["kubernetes"]["kubeconfig"] = str(self.kubernetes.kubeconfig)
        if not self.run.on_kubernetes:
            del values["kubernetes"]
        if not self.run.races:
            del values["run"], values["live"]
        text = json.dumps(_plain(values, identify), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def _with_defaults(self) -> dict[str, Any]:
        values = _values(self, everything=True)
        # A scheduler's own table holds only what differs from the others'.
        values["schedulers"]["each"] = _values(self.schedulers.each, everything=False)
        return values


Source = str | PathLike[str] | Mapping[str, Any] | Scenario | None


def load_scenario(source: Source = None, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A TOML file, an example's name, a dictionary or nothing, with values set by dotted key."""
    values: dict[str, Any] = {}
    origin, folder = "", None
    if isinstance(source, Scenario):
        values, folder = _values(source, everything=False), source._folder
    elif isinstance(source, Mapping):
        _merge(values, source)
    elif source is not None:
        file = scenario_file(Path(source))
        values, origin, folder = _read(file), f"{source}: ", file.resolve().parent
    _merge(values, overrides or {})
    try:
        scenario = Scenario.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        raise InputError(origin + " ".join(map(_explain, error.errors()[:5]))) from None
    scenario._folder = folder
    if isinstance(source, Scenario):
        scenario._files = source._files
    return scenario


def _read(path: Path) -> dict[str, Any]:
    def mark(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: mark(inner) for key, inner in value.items()}
        if isinstance(value, str):
            value = FileText(value)
            value.folder = path.resolve().parent
        return value

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, too large for a scenario.")
        return mark(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read the scenario {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the scenario as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _merge(values: dict[str, Any], changes: Mapping[str, Any], dotted: bool = True) -> None:
    """Keys inside a table are not split at their dots, as they may be names like "john.doe"."""
    for key, value in changes.items():
        *tables, last = str(key).split(".") if dotted else [str(key)]
        table = values
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InputError(f"Cannot set {key}: {name} is a value, not a table.")
        if isinstance(value, Mapping):
            if not isinstance(table.get(last), dict):
                table[last] = {}
            _merge(table[last], value, dotted=False)
        elif value is None:
            table.pop(last, None)
        else:
            is_numpy_number = type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0
            table[last] = value.item() if is_numpy_number else value


def _values(value: Any, everything: bool) -> Any:
    """Unlike Pydantic's own dump, this leaves users' objects as they are."""
    if isinstance(value, BaseModel):
        value = {key: own for key, own in value if everything or key in value.model_fields_set}
    if isinstance(value, dict):
        return {key: _values(inner, everything) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_values(inner, everything) for inner in value]
    return value


def _plain(value: Any, as_text: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(inner, as_text) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_plain(inner, as_text) for inner in value]
    return as_text(value) if isinstance(value, Custom | PurePath) else value


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def values_of(scenario: Scenario, key: str) -> list[Any]:
    """The value of a dotted key, and any that single schedulers have for it."""
    table, _, name = key.partition(".")
    own = map(scenario.schedulers.of, scenario.schedulers.each) if table == "schedulers" else ()
    return [attrgetter(name)(settings) for settings in (getattr(scenario, table), *own)]


def keys(table: type[BaseModel] = Scenario, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its field. NAME stands for a name of the user's choice."""
    for name, field in table.model_fields.items():
        inner = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel)
        ]
        yield prefix + name, field
        for kind in inner:
            yield from keys(kind, prefix + name + ("." if kind is field.annotation else ".NAME."))


def _explain(error: Any) -> str:
    place = [str(part) for part in error["loc"]]
    key = ".".join(place)
    if error["type"] == "extra_forbidden":
        return f"Unknown key {key!r}. {_nearest_key(place)}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} should be a table of keys, not {error['input']!r}."
    return f"{key} {error['msg'].removeprefix('Input ')}, not {error['input']!r}."


def _nearest_key(place: list[str]) -> str:
    known = [key.split(".") for key, _ in keys()]
    table = place[:-1]
    beside = [
        key[-1]
        for key in known
        if len(key) == len(place)
        and all(a in (b, "NAME") for a, b in zip(key, table, strict=False))
    ]
    elsewhere = [key for key in known if key[-1] == place[-1] and "NAME" not in key]
    if elsewhere and "each" not in table:
        return f"Did you mean {' or '.join(repr('.'.join(key)) for key in elsewhere)}?"
    return suggestion(place[-1], beside)

"""The objects in files of JSON or YAML, out of the lists that hold them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.json_files import json_values, read_text

#: Values in a YAML file, with each alias counted as all that it stands for.
MAX_VALUES = 50_000_000
#: How many of them aliases may add.
MAX_REPEATED = 5_000_000
MAX_REPEATED_CHARACTERS = 100_000_000
MAX_DEPTH = 100
_NAME = re.compile(r"(?i)[^.].*\.(json|jsonl|ya?ml)(\.gz|\.bz2|\.zst)?")

REPLICATED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
MAKING_PODS = ("Pod", *REPLICATED, "DaemonSet", "Job", "CronJob")
#: Objects that change which pods exist, where they may run or which are evicted.
UNMODELLED_KINDS = (
    *("PodDisruptionBudget", "ResourceQuota", "HorizontalPodAutoscaler", "VerticalPodAutoscaler"),
    *("KubeSchedulerConfiguration", "PodGroup", "ClusterQueue", "LocalQueue"),
)
_SETTINGS = ("Node", "Namespace", "PriorityClass", "RuntimeClass", "LimitRange")
_SPELLINGS = {kind.lower(): kind for kind in (*MAKING_PODS, *UNMODELLED_KINDS, *_SETTINGS)}


class Object(NamedTuple):
    kind: str
    fields: dict[str, Any]
    #: Its file and its place there, for messages.
    where: str


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves every value but null as text, so that a label of 1.10 or `no` stays as written."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in rules if tag.endswith((":null", ":merge"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def holds_objects(path: Path) -> bool:
    return path.is_dir() or bool(_NAME.fullmatch(path.name))


def read_objects(path: Path) -> list[Object]:
    """The objects of a file, or of a folder's files of JSON and YAML."""
    objects = []
    for file in _files(path) if path.is_dir() else [path]:
        items = (item for document in _documents(file) for item in _items(document))
        for number, (kind, fields) in enumerate(items, 1):
            where = f"{file}, item {number}"
            if not isinstance(fields, dict):
                raise InputError(f"{where} is not a Kubernetes object. Use kubectl's -o json.")
            kind = str(fields.get("kind") or "").strip() or kind or _kind(fields)
            objects.append(Object(_SPELLINGS.get(kind.lower(), kind), fields, where))
    return objects


def _files(folder: Path) -> list[Path]:
    # `kubectl cluster-info dump` makes a folder for each namespace.
    found = [*sorted(folder.iterdir()), *sorted(folder.glob("[!.]*/pods.*"))]
    return [file for file in found if file.is_file() and holds_objects(file)]


def _without_logs(text: str) -> str:
    """With no folder to write to, `kubectl cluster-info dump` prints logs among the objects."""
    first, *rest = text.split("\n==== START logs for ")
    ends = (part.rpartition("==== END logs for ")[2].partition("\n")[2] for part in rest)
    return "\n".join([first, *ends])


def _documents(path: Path) -> list[Any]:
    text = _without_logs(read_text(path))
    is_json = not {".yaml", ".yml"} & {*path.suffixes} and re.match(r"\s*[\[{]", text)
    try:
        if is_json:
            return list(json_values(text))
        _check_expansion(text, path)
        return list(yaml.load_all(text, _Loader))
    except InputError:
        raise
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('"<unicode string>", ', "").split())[:300]
        raise InputError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {cause}.") from None


def _check_expansion(text: str, path: Path) -> None:
    """A few lines of aliases can stand for billions of values, so count before building any."""
    # The values and the characters that each anchor stands for, and those before each open one.
    sizes: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    values = characters = repeated = repeated_characters = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            size, length = sizes.get(event.anchor, (1, 0))
            values, repeated = values + size, repeated + size
            characters, repeated_characters = characters + length, repeated_characters + length
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            sizes[anchor] = (values - values_before, characters - characters_before)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = (1, len(event.value))
            values, characters = values + 1, characters + len(event.value)
        too_repeated = repeated > MAX_REPEATED or repeated_characters > MAX_REPEATED_CHARACTERS
        if values > MAX_VALUES or too_repeated or len(opened) > MAX_DEPTH:
            line = f", line {event.start_mark.line + 1}" if event.start_mark else ""
            raise InputError(
                f"{path}{line} is past a limit on YAML: {MAX_VALUES:,} values, {MAX_DEPTH} levels, "
                f"and {MAX_REPEATED:,} values or {MAX_REPEATED_CHARACTERS:,} characters by "
                "aliases. Use kubectl's -o json."
            )


def _items(document: Any) -> Iterator[tuple[str, Any]]:
    """Each item, with the kind that a list such as a PodList implies."""
    for one in document if isinstance(document, list) else [document]:
        if isinstance(one, dict) and isinstance(one.get("items", 0), list | None):
            kind = re.sub("(?i)list$", "", str(one.get("kind") or "").strip())
            yield from ((kind, item) for item in one["items"] or ())
        elif one is not None:
            yield "", one


def _kind(fields: dict[str, Any]) -> str:
    for part, key, kind in (
        ("spec", "containers", "Pod"),
        ("status", "allocatable", "Node"),
        ("status", "capacity", "Node"),
    ):
        if isinstance(fields.get(part), dict) and key in fields[part]:
            return kind
    return "object of no kind"

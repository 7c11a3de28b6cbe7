"""The [kubernetes] table of a scenario."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, Strict

from conflict_sched.errors import InputError
from conflict_sched.settings import Location, Settings

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"(?=[^/]{{1,253}}(/|$)){_PART}(\.{_PART})*"
_LABEL = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
#: For each kind of text that reaches the cluster: the form that Kubernetes allows, also in words.
_FORMS = {
    "namespace": (rf"(?=.{{1,63}}$){_PART}", "up to 63 small letters, digits and inner hyphens"),
    "name": (_SUBDOMAIN, "up to 253 small letters, digits, and inner hyphens and dots"),
    "label": (rf"({_SUBDOMAIN}/)?{_LABEL}", "up to 63 letters, digits and inner - _ . after any /"),
    "label's value": (rf"({_LABEL})?", "up to 63 letters, digits and inner - _ ."),
    "image": (r"[\w][-\w.:/@]{0,499}", "letters, digits and - _ . : / @"),
}


def valid(kind: str, text: str) -> str:
    pattern, words = _FORMS[kind]
    if not re.fullmatch(pattern, text, re.ASCII):
        raise InputError(f"{text!r} is no valid {kind}. Kubernetes allows {words}.")
    return text


def _form(kind: str) -> Any:
    return AfterValidator(lambda text: valid(kind, text))


Name = Annotated[str, _form("name")]


class KubernetesSettings(Settings):
    """The cluster of the `kubernetes` engine."""

    context: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="The kubeconfig's context to use. The current one is never assumed."
    )
    namespace: Annotated[str, _form("namespace")] | None = Field(
        None, description="The namespace of the run's pods. It must be named, and must exist."
    )
    kubeconfig: Location | None = Field(
        None, description="Default: the files in `KUBECONFIG`, or else `~/.kube/config`."
    )
    nodes: dict[Annotated[str, _form("label")], Annotated[str, _form("label's value")]] = Field(
        {}, description='Use only the nodes with these labels, as `{pool = "research"}`.'
    )
    rivals: dict[str, Name] = Field(
        {},
        description="Schedulers whose pods a real kube-scheduler places, each with that one's "
        'name, as `{s3 = "default-scheduler"}`.',
    )
    priority_class: Name = Field(
        "conflict-sched",
        description="Of the pods that rivals place. It must have `preemptionPolicy: Never`.",
    )
    image: Annotated[str, _form("image")] = Field(
        "busybox:1.37", description="Any image that has the program `sleep`."
    )
    max_pods: Annotated[int, Strict()] = Field(
        10_000, ge=1, le=10**7, description="The most pods that a run may create in all."
    )
    max_seconds: Annotated[int, Strict()] = Field(
        3600,
        ge=1,
        le=10**7,
        description="The longest that a run may last on the wall clock. Its pods end by "
        "themselves after that, even if it was killed.",
    )
    timeout: Annotated[float, Strict()] = Field(
        120.0,
        ge=0.1,
        le=10**5,
        description="Real seconds to wait for the API server, a rival or a pod's start.",
    )

"""The least that a run must be allowed, as objects for a cluster's administrator to apply."""

import hashlib

from conflict_sched.apiserver.client import Json

_NAME, _RBAC = "conflict-sched", "rbac.authorization.k8s.io"


def access_objects(namespace: str, user: str) -> list[Json]:
    """`user` may be a service account, as `system:serviceaccount:NAMESPACE:NAME`."""
    # What is free on a node depends on the pods of every namespace.
    reading = {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]}
    writing = {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "delete"]}
    # A binding for each user, since to apply one of the same name would revoke another's rights.
    own = hashlib.sha256(user.encode(errors="replace")).hexdigest()[:8]
    objects: list[Json] = []
    for kind, rule, about in (
        ("ClusterRole", reading, {"name": f"{_NAME}-{namespace}"}),
        ("Role", writing, {"name": _NAME, "namespace": namespace}),
    ):
        role = {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": about}
        binding = {
            "kind": f"{kind}Binding",
            "metadata": about | {"name": f"{about['name']}-{own}"},
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": about["name"]},
            "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": user}],
        }
        objects += [role | {"rules": [rule]}, role | binding]
    polite = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": _NAME},
        "value": 0,
        "preemptionPolicy": "Never",
    }
    return [*objects, polite]

"""An account of every pod, kept from the server's watch with none of the toolkit's code."""

import threading
from collections import Counter, defaultdict
from contextlib import suppress


def requested(pod):
    from kubernetes.utils import parse_quantity

    amounts = Counter(pods=1)
    for container in pod["spec"]["containers"]:
        for name, amount in container.get("resources", {}).get("requests", {}).items():
            amounts[name] += parse_quantity(amount)
    return amounts


class Watcher:
    """`bound` and `running` give the most of each resource that such pods ever held of a node."""

    def __init__(self, kubeconfig):
        from kubernetes import client, config

        self._api = client.CoreV1Api(config.new_client_from_config(str(kubeconfig)))
        self._pods, self._stopped = defaultdict(dict), False
        self.bound, self.running = defaultdict(Counter), defaultdict(Counter)
        self.uids, self.nodes, self.deleted = defaultdict(set), defaultdict(set), set()
        self.seen = {}
        threading.Thread(target=self._follow, args=[self._version()], daemon=True).start()

    def stop(self):
        self._stopped = True

    def _version(self):
        return self._api.list_pod_for_all_namespaces(limit=1).metadata.resource_version

    def _follow(self, version):
        from kubernetes import client, watch
        from urllib3.exceptions import HTTPError

        while not self._stopped:
            with suppress(HTTPError, client.ApiException):
                if version is None:  # the server has restarted, and what it did meanwhile is lost
                    version = self._version()
                    self._pods.clear()
                options = {"resource_version": version, "timeout_seconds": 5, "deserialize": False}
                version = None
                for event in watch.Watch().stream(self._api.list_pod_for_all_namespaces, **options):
                    self._note(event["type"], last := event["object"])
                    options["resource_version"] = last["metadata"]["resourceVersion"]
                version = options["resource_version"]
            threading.Event().wait(0.1)

    def _note(self, kind, pod):
        # A stranger may have the name of a run's pod.
        name = pod["metadata"]["name"] + "'" * (pod["spec"]["containers"][0]["name"] == "own")
        node, phase = pod["spec"].get("nodeName"), pod["status"]["phase"]
        self.seen[name] = pod
        self.uids[name].add(pod["metadata"]["uid"])
        if node:
            self.nodes[name].add(node)
            self._pods[node][name] = phase, requested(pod)
            if kind == "DELETED" or phase in ("Failed", "Succeeded"):
                del self._pods[node][name]
            held = self._pods[node].values()
            self.bound[node] |= sum((amounts for _, amounts in held), Counter())
            self.running[node] |= sum((a for phase, a in held if phase == "Running"), Counter())
        if kind == "DELETED":
            self.deleted.add(name)

"""How the head of a cluster asks EC2 for nodes. Ray loads this by the name in the launcher file."""

from typing import Any

from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException

from conflict_sched.experiments.aws.launcher import FALLBACK_TYPES


class FallbackProvider(AWSNodeProvider):
    """Ray's own provider, but what EC2 refuses of one instance type is asked of the next.

    Ray's autoscaler cannot be left to do that. It ranks node types by their resources first, and
    marks one down only when an instance that was granted does not start in time. So it would ask
    for a type that is refused again and again.
    """

    def create_node(
        self, node_config: dict[str, Any], tags: dict[str, str], count: int
    ) -> dict[str, Any]:
        config = dict(node_config)
        kinds = [config["InstanceType"], *config.pop(FALLBACK_TYPES, ())]
        created: dict[str, Any] = {}
        refusals = {}
        for kind in kinds:
            try:
                # EC2 may grant fewer than were asked for, and says why only if it grants none.
                while len(created) < count:
                    wanted = count - len(created)
                    created |= super().create_node(config | {"InstanceType": kind}, tags, wanted)
                return created
            except NodeLaunchException as refusal:
                refusals[kind] = refusal
        # The autoscaler finds any nodes that were created, and fails only the rest of its request.
        raise _combined(refusals)


def _combined(refusals: dict[str, NodeLaunchException]) -> NodeLaunchException:
    codes = dict.fromkeys(refusal.category for refusal in refusals.values())
    reasons = (f"{kind}: {refusal.description.rstrip('. ')}." for kind, refusal in refusals.items())
    return NodeLaunchException(", ".join(codes), " ".join(reasons), None)

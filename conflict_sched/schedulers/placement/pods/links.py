"""Virtual links, which reserve bandwidth along the widest path between their pods' hosts."""

import numpy as np

from conflict_sched.cluster.network.paths import Router
from conflict_sched.compiled.state import IntGrid, Ints
from conflict_sched.schedulers.placement.pods.hosts import grant


def route_links(
    router: Router, links: IntGrid, hosts: Ints, free: Ints
) -> tuple[Ints, list[Ints]] | None:
    """Each link's bandwidth and edges, or None unless all fit. This uses up `free`."""
    bandwidths, paths = links[:, 3].copy(), []
    for link, (source, destination, low, high) in enumerate(links):
        path = np.zeros(0, np.int64)
        if hosts[source] != hosts[destination]:
            path = router.widest_path(free, hosts[source], hosts[destination])
            if (width := free[path].min()) < low:
                return None
            bandwidths[link] = grant(low, high, width)
            free[path] -= bandwidths[link]
        paths.append(path)
    return bandwidths, paths

"""One test bed for all these tests. Runs have only the rights that the manual lists."""

from contextlib import closing

import pytest

import conflict_sched
from conflict_sched.apiserver.client import ApiServer
from conflict_sched.testbed.bed import CONTEXT
from tests.testbed.cluster import RIVALS, Cluster
from tests.testbed.proxy import Proxy


@pytest.fixture(scope="package")
def bed(programs):
    with conflict_sched.Testbed(100, kube_schedulers=RIVALS) as started:
        yield started


@pytest.fixture
def cluster(bed):
    """Whatever the test does, its runs leave no pod behind and touch none of the strangers'."""
    with closing(ApiServer(bed.admin_kubeconfig, CONTEXT, 120)) as admin:
        cluster = Cluster(bed, admin)
        try:
            yield cluster
            cluster.assert_clean()
        finally:
            cluster.tidy()


@pytest.fixture
def proxy(bed, tmp_path):
    with closing(Proxy(bed.kubeconfig, tmp_path / "through-proxy")) as started:
        yield started

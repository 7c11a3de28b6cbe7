from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.testbed.cluster")
pytest_plugins = ["tests.ray_fixtures"]

SHARED = Path(__file__).resolve().parents[2] / "shared"
#: Groups start in order of their number of tests, so on their own the last two, which have few
#: tests and take minutes, would end the run with one process idle.
WITH_RAY = ("test_docs.py", "test_install.py", "test_types.py")

# No deadline: the first example of a test may have to compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run, one process takes all tests that may start Ray, and a file stays whole."""
    for item in items:
        on_ray = "offline" in item.fixturenames or item.path.name in WITH_RAY
        item.add_marker(pytest.mark.xdist_group("ray" if on_ray else item.path.stem))
        is_slow = "testbed" in item.path.parts[-2:] and "programs" in item.fixturenames
        if is_slow and not (config.getoption("--testbed") or item.get_closest_marker("always")):
            item.add_marker(pytest.mark.skip(reason="only `make testbed` runs it"))


@pytest.fixture(scope="session")
def shared():
    """Find a file among the public traces and reference scenarios kept beside the checkout."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} is not in a folder named shared beside the checkout")
        return SHARED / name

    return find


@pytest.fixture(scope="session", autouse=True)
def _own_trace_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONFLICT_SCHED_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab, unavailable  # noqa: E402

DEFAULT_TIME_LIMIT_S = 120


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        unavailable("this test needs root")


@pytest.fixture
def lab(request):
    """A scratch directory, and the owner of every process and mount that the test starts."""
    marker = request.node.get_closest_marker("time_limit")
    with Lab(marker.args[0] if marker else DEFAULT_TIME_LIMIT_S) as lab:
        yield lab


@pytest.fixture
def site(lab):
    """A mounted and listening site with four drives and no bucket."""
    return lab.site("a").start()


@pytest.fixture
def pair(lab):
    """Two such sites, "a" and "b", that replicate to each other."""
    a, b = lab.site("a").start(), lab.site("b").start()
    a.add_peer(b)
    return a, b

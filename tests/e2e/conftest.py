import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import REPOSITORY, XLFS, Lab, Network, install, run, tool, unavailable  # noqa: E402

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


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A directory that `cmake --install` has filled."""
    directory = install(tmp_path_factory.mktemp("installed"))
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The .deb of the build."""
    tool("dpkg-shlibdeps")
    made = run(REPOSITORY / "packaging/make-deb", XLFS.parent, tmp_path_factory.mktemp("package"))
    return Path(made.stdout.strip())


@pytest.fixture
def network(lab, installed):
    """Boots hosts that have systemd and xlfs. It needs root."""
    with Network(lab, installed) as network:
        yield network

"""The two hosts that the runbooks speak of."""

import pytest

from .steps import copy_between, runbook, set_up_site


@pytest.fixture
def first(network):
    return set_up_site(network, "first")


@pytest.fixture
def second(network, first):
    """The peer of `first`, which held a file before they were joined."""
    first.run("echo early >/mnt/files/early")
    second = set_up_site(network, "second")
    with runbook("ADD A SECOND SITE") as steps:
        steps.run(first)
        copy_between(first, second, "/etc/xlfs/credentials")
        steps.run(first, second)
        steps.run(first)
    assert second.output("cat /mnt/files/early") == "early\n"
    return second

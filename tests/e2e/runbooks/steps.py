"""What the tests of the runbooks share."""

import pytest

from harness import Procedure, run, tool

PAGE = "xlfs-runbooks.7"
# The marks of a test that carries a runbook out.
ON_BOOTED_HOSTS = [pytest.mark.root, pytest.mark.time_limit(300)]


def runbook(heading):
    return Procedure(PAGE, heading)


def set_up_site(network, name):
    host = network.boot(name)
    with runbook("SET UP A SITE") as steps:
        steps.run(host)
    return host


def copy_between(source, target, path):
    run("cp", "-a", source.path(path), target.path(path).parent)


def status(host):
    return host.json("xlfs status /mnt/files --json")


def mc(host, account, *arguments, **options):
    """Runs this machine's mc on the host's network, with the host's site as the alias `site`."""
    return run(
        *("nsenter", "--target", host.pid, "--net"),
        *(tool("mc"), "--config-dir", host.directory / "mc", *arguments),
        env={"MC_HOST_site": f"http://{account}@127.0.0.1:9000"},
        **options,
    )


def root_account(host):
    return host.output(". /etc/xlfs/credentials; echo $XLFS_ROOT_USER:$XLFS_ROOT_PASSWORD").strip()

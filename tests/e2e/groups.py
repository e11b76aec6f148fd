"""What the tests of failover, cuts and parking share."""

import contextlib
import json
import os
import subprocess

from harness import run, wait_until
from relay import Fault


class Link:
    """Joins two running sites through a network that can be cut."""

    def __init__(self, lab, a, b, *flags):
        self.relays = [lab.relay(site) for site in (a, b)]
        a.add_peer(b, *flags)

    def set(self, fault):
        for relay in self.relays:
            relay.set(fault)

    def cut(self):
        self.set(Fault.CUT)

    def mend(self):
        self.set(Fault.NONE)


def standby_pair(lab, *options, standby_options=None):
    """A primary with the bucket "bucket", its passive standby, and their link."""
    a = lab.site("a", options=options).start()
    b = lab.site("b", options=options if standby_options is None else standby_options).start()
    link = Link(lab, a, b)
    set_role(b, "passive")
    a.bucket()
    a.sync(peers=True)
    return a, b, link


def set_role(site, role, *flags):
    return site.xlfs("role", site.address, role, *flags).stdout


def report(site, *command):
    """The JSON of a command that takes the site."""
    return json.loads(site.xlfs(*command, site.address, "--json").stdout)


def conflicts(site):
    """By key."""
    return {conflict["key"]: conflict for conflict in report(site, "conflicts")["conflicts"]}


def parked(site):
    """By path."""
    return {change["path"]: change for change in report(site, "parked")["parked"]}


def wait_until_following(site):
    def follows():
        status = site.status()
        return status["role"] == "passive" and not status["rewinding"]

    wait_until(follows, f"{site.name} to follow", timeout=60)


def last_cut(standby, peer):
    """The directory that shows it."""
    return (standby.mnt / ".at" / peer.name).resolve()


def now():
    return run("date", "--utc", "+%FT%T.%NZ").stdout.strip()


def fsync_path(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def running(lab, *command):
    """A program that is ended with the block."""
    (lab.directory / "programs").mkdir(exist_ok=True)
    process = lab.spawn(*command, log=lab.directory / "programs/output.log")
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=60)

"""A mount of a URL on each real store, with kills while it sends and with a node down.

XLFS_STORE_SEEDS sets how many seeds the slow runs take, and XLFS_MODEL_SEED the first.
"""

import os
import shutil
import sys
import threading

import pytest

from harness import XLFS, slow, wait_until, write_synced
from harness.commands import REPOSITORY
from harness.servers import Server
from harness.stores import Ceph, Garage, MinioCluster, Store
from model import Model
from remote_mounts import RemoteMount, keys_in

SEEDS = int(os.environ.get("XLFS_STORE_SEEDS", "200"))
FIRST_SEED = int(os.environ.get("XLFS_MODEL_SEED", "1"))
CALLS_PER_ROUND = 60
MIB = 1 << 20


class TwoWaysToASite(Store):
    """One xlfs site behind two relays. They are processes, since a thread of this one could not run
    while the model waits for a page of a mapped file."""

    def __init__(self, lab):
        super().__init__([Server(lab, f"relay{number}", drives=1) for number in range(2)])
        self.site = lab.site(mount=False)

    def start(self):
        self.site.start()
        for node in self.nodes:
            code = (
                f"import relay, signal; relay.Relay({node.port}, {self.site.port}); signal.pause()"
            )
            node.process = node.lab.spawn(
                sys.executable, "-c", code, log=node.log, cwd=REPOSITORY / "tests/support"
            )
        return self._wait_until_all_serve()


def interrupt_a_send(mount, model, fault):
    """Gives whether the fault came before all was stored."""
    target = mount.metric("remote_requests_total") + model.random.choice([1, 3, 8, 20, 50])
    sync = mount.lab.spawn(XLFS, "sync", mount.mnt, log=mount.directory / "sync.txt")
    wait_until(
        lambda: sync.poll() is not None or mount.metric("remote_requests_total") >= target,
        "the send",
        timeout=300,
        interval=0.001,
    )
    was_sending = sync.poll() is None
    fault()
    sync.wait()
    return was_sending


def run_seed(store, mount, seed, loses_a_node):
    """Gives how many of its two kills came while the mount was sending."""
    plain, mounted = mount.directory / "plain", mount.mnt / f"seed{seed}"
    for directory in (plain, mounted):
        directory.mkdir()
    model = Model(seed, plain, mounted, is_plain_s3=not isinstance(store, TwoWaysToASite))
    hits = 0
    for fault in ["node"] * loses_a_node + ["server", "all", "stop"]:
        for _ in range(CALLS_PER_ROUND):
            model.step()
        if fault == "node":
            url = mount.traffic()["url"]
            interrupt_a_send(mount, model, lambda url=url: store.kill(url))
        elif fault == "server":
            hits += interrupt_a_send(mount, model, mount.kill_server)
        else:
            model.close()
            hits += interrupt_a_send(mount, model, mount.kill) if fault == "all" else 0
            mount.start() if fault == "all" else mount.restart()
            model.compare()
        assert mount.metric("remote_conflicts_total") == 0
    shutil.rmtree(plain)
    return hits


@pytest.mark.time_limit(600 + 30 * SEEDS)
@pytest.mark.parametrize(
    "kind, seeds",
    [
        (Garage, 2),
        (TwoWaysToASite, 4),
        *(
            pytest.param(it, SEEDS, marks=slow)
            for it in (Ceph, Garage, MinioCluster, TwoWaysToASite)
        ),
    ],
)
def test_the_mount_agrees_with_a_plain_directory_despite_kills_and_a_lost_node(lab, kind, seeds):
    store = kind(lab).start()
    mount = RemoteMount(lab, store.urls, keys=store.keys).serve_metrics()
    mount.options.append("outage_wait=5m")
    mount.start()
    hits = 0
    for number in range(seeds):
        print(f"seed {FIRST_SEED + number}")
        hits += run_seed(store, mount, FIRST_SEED + number, loses_a_node=number == seeds // 2)
    print(f"{hits} of {2 * seeds} kills came during a send")
    assert seeds < 20 or hits > seeds / 2


@slow
@pytest.mark.time_limit(400)
def test_ceph_is_given_no_key_that_it_would_misread(lab):
    store = Ceph(lab).start()
    mount = RemoteMount(lab, store.urls, keys=store.keys).start()
    contents = {name: name.encode() * MIB for name in ("100%", "a%41", "aA", "b?c+d", "b?c d")}
    for name, content in contents.items():
        write_synced(mount.mnt / name, content)
    mount.restart()
    for name in contents:
        (mount.mnt / name).rename(mount.mnt / f"{name}.moved")
    assert {it.stem: it.read_bytes() for it in mount.restart().mnt.iterdir()} == contents


IGNORES_ALL = {"put": "ignored", "multipart": "ignored", "delete": "ignored"}
FOUND = {
    Garage: ("unknown", IGNORES_ALL | {"copy_source": "honoured"}),
    Ceph: ("Ceph RGW", IGNORES_ALL | {"put": "honoured", "copy_source": "ignored"}),
}


@pytest.mark.time_limit(400)
@pytest.mark.parametrize("kind", [Garage, pytest.param(Ceph, marks=slow)])
def test_the_status_says_what_the_store_does_and_racing_hosts_lose_nothing(lab, kind):
    store = kind(lab).start()
    hosts = [
        RemoteMount(lab, [url], f"host{n}", keys=store.keys) for n, url in enumerate(store.urls[:2])
    ]
    for host in hosts:
        found = host.start().traffic()["store"]
        assert (found["product"], found["conditions"]) == FOUND[kind]
    assert "conditions ignored on" in hosts[0].xlfs("status", hosts[0].mnt).stdout
    assert keys_in(store) == set()

    # One host uploads in parts, and the other in one request.
    contents = [b"a" * (17 << 20), b"b"]
    names = [f"file{number}" for number in range(4)]
    for name in names[:2]:
        write_synced(hosts[0].mnt / name, b"old")
    hosts[1].restart()
    together = threading.Barrier(2)

    def write_all(host, content):
        for name in names:
            with open(host.mnt / name, "wb") as file:
                file.write(content + name.encode())
                file.flush()
                together.wait()
                os.fsync(file.fileno())

    writers = [
        threading.Thread(target=write_all, args=it) for it in zip(hosts, contents, strict=True)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    hosts[1].stop()
    stored = [path.read_bytes() for path in hosts[0].restart().mnt.iterdir()]
    assert sorted(stored) == sorted(it + name.encode() for it in contents for name in names)
    assert not [key for key in keys_in(store) if ".xlfs.sys" in key]

"""A mount of a URL among the other things on its host."""

import errno
import os

import pytest

from disks import mount_tmpfs
from harness import random_bytes, run, tool, wait_until, write_synced
from relay import Fault
from remote_mounts import RemoteMount, content_of

MIB = 1 << 20


def test_it_has_metrics_and_top_and_suits_old_programs_but_keeps_updatedb_out(lab):
    mount = RemoteMount(lab, [lab.minio(drives=1).start().url]).serve_metrics().start()
    write_synced(mount.mnt / "needle", b"12345")
    run(tool("promtool"), "check", "metrics", input=mount.metrics_text())
    assert mount.metric("remote_sent_bytes_total") >= 5
    assert (mount.metric("remote_online"), mount.metric("unsettled_files") <= 1) == (1, True)
    mount.kill_server()
    assert mount.metric("crashes_total") == 1
    assert mount.top()["slow"] == []

    # A 32-bit program gets EOVERFLOW for any greater count.
    space = os.statvfs(mount.mnt)
    assert max(space.f_blocks, space.f_bfree, space.f_files, space.f_ffree) < 1 << 32
    assert space.f_blocks * space.f_frsize == 1 << 50

    def is_indexed():
        database = lab.directory / "locate.db"
        top = ["-U", mount.directory, "--prunepaths", "", "--prune-bind-mounts", "no"]
        run(tool("updatedb.plocate"), "-l", "no", "-o", database, *top)
        return "needle" in run(tool("plocate"), "-d", database, "/mnt/", check=False).stdout

    assert not is_indexed()
    mount.restart("updatedb")
    assert is_indexed()


@pytest.mark.root
@pytest.mark.parametrize("kind", ["site", "minio"])
@pytest.mark.parametrize("size", [3000, 3 * MIB])
def test_a_small_state_disk_that_fills_in_an_outage_drains_afterwards(lab, kind, size):
    store = (lab.site(mount=False) if kind == "site" else lab.minio(drives=1)).start()
    relay = lab.relay(store)
    disk = lab.directory / "disk"
    disk.mkdir()
    mount_tmpfs(disk, "size=32m")
    mount = RemoteMount(lab, [relay.url]).start(
        f"state_dir={disk}/state", "outage_wait=1s", "freshness=1h"
    )
    old = random_bytes(2 * MIB)
    for name in ("patched", "removed"):
        write_synced(mount.mnt / name, old)
    with (
        open(mount.mnt / "patched", "r+b", buffering=0) as patched,
        open(mount.mnt / "log", "wb", buffering=0) as log,
    ):
        relay.set(Fault.CUT)
        patched.write(b"patch")
        (mount.mnt / "removed").unlink()
        block, written = random_bytes(size), 0
        with pytest.raises(OSError) as caught:
            while written < 64 * MIB:
                written += log.write(block[written % size :])
        assert caught.value.errno in (errno.ENOSPC, errno.EIO)
        run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", check=False)
        relay.set(Fault.NONE)
        # The disk stays as full as others have made it.
        wait_until(lambda: not mount.xlfs("sync", mount.mnt, check=False).returncode, "the drain")

    assert content_of(store, "patched") == b"patch" + old[5:]
    assert content_of(store, "log")[:written] == (block * (written // size + 1))[:written]
    (disk / "filler").unlink()
    wait_until(lambda: mount.status()["state"] == "ok", "the room to show")
    write_synced(mount.mnt / "after", old)
    assert sorted(os.listdir(mount.mnt)) == ["after", "log", "patched"]

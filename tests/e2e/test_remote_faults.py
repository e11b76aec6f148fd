"""A mount of a remote store through crashes, outages, full disks and a site's death."""

import errno
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from disks import mount_tmpfs
from harness import random_bytes, run, snapshot, wait_until, write_synced
from relay import Fault
from remote_mounts import BUCKET, Proxy, RemoteMount

MIB = 1 << 20


def keys(server):
    listed = server.s3().list_objects_v2(Bucket=BUCKET).get("Contents", [])
    return {one["Key"] for one in listed if not one["Key"].startswith(".xlfs.sys")}


def is_write(method, _):
    return method not in ("GET", "HEAD")


def test_a_kill_and_a_deleted_cache_lose_nothing_that_was_closed(lab):
    minio = lab.minio().start()
    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start()
        write_synced(mount.mnt / "patched", random_bytes(6 * MIB))
        write_synced(mount.mnt / "removed", b"old")
        proxy.refuses = lambda _, target: "partNumber" in target
        (mount.mnt / "large").write_bytes(random_bytes(20 * MIB))
        wait_until(lambda: proxy.count("PUT", "partNumber"), "the upload to begin")
        proxy.refuses = is_write
        (mount.mnt / "dir").mkdir()
        for number in range(10):
            (mount.mnt / f"dir/{number}").write_bytes(random_bytes(number * 1000, number))
        with open(mount.mnt / "patched", "r+b") as file:
            file.write(b"patch")
        (mount.mnt / "removed").unlink()
        expected = snapshot(mount.mnt)
        mount.kill()
        assert keys(minio) == {"patched", "removed"}
        (database,) = mount.cache.glob("*/*.sqlite")
        database.unlink()

        proxy.refuses = lambda *_: False
        mount.start().stop()
    assert snapshot(RemoteMount(lab, [minio.url], "other").start().mnt) == expected
    assert "Uploads" not in minio.s3().list_multipart_uploads(Bucket=BUCKET)
    assert not any((mount.state / "staged").iterdir())


def test_an_interrupted_directory_rename_is_finished_by_the_next_mount(lab, site):
    with Proxy(site) as proxy:
        proxy.hides_site_calls = True
        mount = RemoteMount(lab, [proxy.url]).start()
        (mount.mnt / "old/below").mkdir(parents=True)
        for number in range(10):
            (mount.mnt / f"old/below/{number}").write_bytes(random_bytes(number * 20_000, number))
        expected = snapshot(mount.mnt / "old")
        mount.restart()

        proxy.refuses = lambda *call: is_write(*call) and "/new/below/7" in call[1]
        (mount.mnt / "old").rename(mount.mnt / "new")
        wait_until(lambda: {"new/below/2", "new/below/8"} <= keys(site), "the rename to begin")
        mount.kill()
        assert "old/below/7" in keys(site)
        proxy.refuses = lambda *_: False
        mount.start().sync()
        assert mount.traffic()["conflicts"] == 0
        mount.stop()
    assert os.listdir(site.mnt / BUCKET) == ["new"]
    assert snapshot(site.mnt / BUCKET / "new") == expected


def test_a_directory_stays_whole_behind_a_file_that_cannot_be_deleted_yet(lab):
    """MinIO lists nothing below the name of an object."""
    minio = lab.minio(drives=1).start()
    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start()
        (mount.mnt / "old/below").mkdir(parents=True)
        for name in ("old/file", "old/below/file", "name"):
            (mount.mnt / name).write_text(name)
        expected = snapshot(mount.mnt / "old")
        mount.restart("freshness=0")

        proxy.refusal = 403
        proxy.refuses = lambda *call: call == ("DELETE", f"/{BUCKET}/name")
        (mount.mnt / "name").unlink()
        (mount.mnt / "old").rename(mount.mnt / "name")
        wait_until(lambda: mount.status()["unsettled"]["error"], "the refusal")
        mount.kill()
        mount.start()
        assert snapshot(mount.mnt / "name") == expected
        (mount.mnt / "name").rename(mount.mnt / "new")
        wait_until(lambda: "new/" in keys(minio), "the second rename")
        proxy.refuses = lambda *_: False
        mount.restart()
        assert os.listdir(mount.mnt) == ["new"]
        assert snapshot(mount.mnt / "new") == expected
        mount.stop()


def test_a_write_whose_answer_was_lost_is_no_conflict(lab):
    minio = lab.minio().start()
    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start()
        write_synced(mount.mnt / "first", b"first")
        lost = []

        def loses_each_first_reply(*call):
            if is_write(*call) and call not in lost:
                lost.append(call)
                return True
            return False

        proxy.loses_reply = loses_each_first_reply
        files = {"first": b"second", "small": b"small", "large": random_bytes(17 * MIB)}
        for name, data in files.items():
            write_synced(mount.mnt / name, data)
        assert len(lost) > 5
        assert mount.traffic()["conflicts"] == 0
        mount.restart()
        assert {path.name: path.read_bytes() for path in mount.mnt.iterdir()} == files
        mount.stop()


def test_the_threads_that_a_stall_called_up_end_after_it(lab, site):
    bucket = site.bucket(BUCKET)
    files = [bucket / str(number) for number in range(24)]
    for file in files:
        file.write_text(file.name)
    mount = RemoteMount(lab, [site.url]).start("freshness=1h")
    # The kernel looks up one name of a directory at a time.
    assert all((mount.mnt / file.name).exists() for file in files)

    def threads():
        return len(os.listdir(f"/proc/{mount.pids()[-1]}/task"))

    before = threads()
    with ThreadPoolExecutor(len(files)) as pool:
        site.send_signal(signal.SIGSTOP)
        try:
            reads = [pool.submit((mount.mnt / file.name).read_text) for file in files]
            wait_until(lambda: threads() >= before + 20, "a thread for each call")
        finally:
            site.send_signal(signal.SIGCONT)
    assert [read.result() for read in reads] == [file.name for file in files]
    wait_until(lambda: threads() < before + 12, "the threads to end")
    assert len(os.listdir(mount.mnt)) == len(files)


@pytest.mark.parametrize("fault", [Fault.CUT, Fault.HANG, Fault.BUSY], ids=lambda it: it.name)
def test_in_an_outage_calls_wait_and_then_fail_and_unsent_data_stays(lab, site, fault):
    (site.bucket(BUCKET) / "theirs").write_text("theirs")
    relay = lab.relay(site)
    mount = RemoteMount(lab, [relay.url]).start("outage_wait=1s", "freshness=1h")
    assert os.listdir(mount.mnt) == ["theirs"]

    relay.set(fault)
    with open(mount.mnt / "ours", "wb", buffering=0) as file:
        file.write(b"ours")
        for call in (lambda: os.fsync(file.fileno()), (mount.mnt / "theirs").read_text):
            start = time.monotonic()
            with pytest.raises(OSError) as caught:
                call()
            assert caught.value.errno == errno.EIO
            assert time.monotonic() - start >= 1
    assert mount.xlfs("sync", mount.mnt, check=False).returncode == 1
    status = mount.status()
    assert (status["state"], status["unsettled"]["files"] > 0) == ("offline", True)

    relay.set(Fault.CUT)
    relay.set(Fault.NONE)
    wait_until((site.mnt / BUCKET / "ours").exists, "the unsent file")
    assert (site.mnt / BUCKET / "ours").read_text() == "ours"
    assert (mount.mnt / "theirs").read_text() == "theirs"
    wait_until(lambda: mount.status()["state"] == "ok", "the status")


def test_a_wait_can_be_interrupted_and_a_local_fsync_does_not_wait(lab, site):
    (site.bucket(BUCKET) / "theirs").write_text("theirs")
    relay = lab.relay(site)
    mount = RemoteMount(lab, [relay.url]).start("outage_wait=1h", "freshness=1h", "fsync=local")
    os.listdir(mount.mnt)
    relay.set(Fault.CUT)

    reader = lab.spawn("cat", mount.mnt / "theirs", log=mount.directory / "cat.log")
    wait_until(lambda: mount.traffic()["retries"] > 0, "the reader to wait")
    reader.send_signal(signal.SIGTERM)
    assert reader.wait(timeout=30) == -signal.SIGTERM
    write_synced(mount.mnt / "ours", b"ours")
    timed_out = mount.xlfs("sync", mount.mnt, "--timeout", "300ms", check=False)
    assert timed_out.returncode == 1 and "still being stored" in timed_out.stderr
    relay.set(Fault.NONE)
    mount.sync()
    assert (site.mnt / BUCKET / "ours").read_text() == "ours"


def test_unsent_changes_outlast_an_unmount_and_go_to_no_other_store(lab, site):
    relay = lab.relay(site)
    mount = RemoteMount(lab, [relay.url]).start("outage_wait=1s", "freshness=1h")
    second = RemoteMount(lab, [relay.url], "second")
    assert "in use by another" in second.refusal(f"state_dir={mount.state}")
    os.listdir(mount.mnt)
    relay.set(Fault.CUT)
    (mount.mnt / "file").write_text("unsent")
    unmounted = mount.xlfs("umount", mount.mnt, check=False)
    assert unmounted.returncode == 1 and str(mount.state) in unmounted.stderr
    assert mount.wait() == 1

    relay.set(Fault.NONE)
    assert "unsent changes for" in mount.refusal("bucket=other")
    second.pattern = site.url
    assert f"unsent changes for {relay.url}" in second.refusal(f"state_dir={mount.state}")
    mount.start().stop()
    assert (site.mnt / BUCKET / "file").read_text() == "unsent"
    second.start(f"state_dir={mount.state}", "bucket=other")
    assert os.listdir(second.mnt) == []


def test_without_a_state_dir_a_mount_finds_what_a_crash_left(lab, site):
    relay = lab.relay(site)
    mounts = [RemoteMount(lab, [relay.url], name) for name in ("first", "second")]
    for mount in mounts:
        mount.options.pop()
        mount.env["XDG_STATE_HOME"] = lab.directory / "states"
        os.listdir(mount.start("freshness=1h").mnt)
    relay.set(Fault.CUT)
    (mounts[1].mnt / "file").write_text("unsent")
    mounts[1].kill()
    mounts[0].stop()
    relay.set(Fault.NONE)
    mounts[0].start().sync()
    assert (site.mnt / BUCKET / "file").read_text() == "unsent"


def test_a_mount_of_a_mesh_fails_over_when_its_site_dies(lab, pair):
    a, b = pair
    mount = RemoteMount(lab, [a.url, b.url]).start()
    data = random_bytes(3 * MIB)
    write_synced(mount.mnt / "before", data)
    a.sync(peers=True)
    a.kill()

    with open(mount.mnt / "before", "ab") as file:
        file.write(b"more")
    write_synced(mount.mnt / "after", b"after")
    mount.sync()
    assert (mount.traffic()["url"], mount.traffic()["conflicts"]) == (b.url, 0)
    assert (b.mnt / BUCKET / "before").read_bytes() == data + b"more"
    assert os.listdir(mount.restart().mnt) == ["after", "before"]


@pytest.mark.root
def test_a_full_local_disk_refuses_writes_until_there_is_room(lab, site):
    mount = RemoteMount(lab, [site.url])
    disk = lab.directory / "disk"
    disk.mkdir()
    mount_tmpfs(disk, "size=96m")
    mount.start(f"state_dir={disk}/state", f"cache_dir={disk}/cache")
    # Larger than the disk, so the writer must wait for the store.
    data = random_bytes(24 * MIB) * 5
    write_synced(mount.mnt / "large", data)
    wait_until(lambda: not any((disk / "state/staged").iterdir()), "the staged parts to go")

    run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=1M", check=False)
    wait_until(lambda: mount.status()["state"] == "degraded", "the full disk to show")
    with pytest.raises(OSError) as caught:
        write_synced(mount.mnt / "refused", data)
    assert caught.value.errno == errno.ENOSPC
    assert (mount.mnt / "large").read_bytes() == data

    (disk / "filler").unlink()
    wait_until(lambda: mount.status()["state"] == "ok", "the room to show")
    shutil.copy(mount.mnt / "large", mount.mnt / "copy")
    mount.stop()
    assert (site.mnt / BUCKET / "copy").read_bytes() == data

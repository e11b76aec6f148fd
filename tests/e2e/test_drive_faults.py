"""Drives that go missing, rot, fall behind or fill up, on real file systems."""

import errno
import itertools
import json
import os
import shutil

import pytest

from disks import cut_off, flip_a_byte, mount_ext4, mount_tmpfs, remount
from harness import (
    REAL_TREE,
    assert_same_tree,
    random_bytes,
    run,
    snapshot,
    wait_until,
    write_synced,
)

MIB = 1 << 20


def populate(site):
    """Inline, single-part and multipart files. Returns a snapshot of the bucket."""
    bucket = site.bucket()
    (bucket / "dir/empty").mkdir(parents=True)
    for name, size in {"small": 100, "dir/medium": 3 * MIB + 1, "large": 18 * MIB}.items():
        (bucket / name).write_bytes(random_bytes(size, size))
    site.sync()
    return snapshot(bucket)


def read_without(site, numbers, check):
    """Calls `check` on the bucket with some drives taken away, then gives them back."""
    for number in numbers:
        site.drives[number].rename(site.directory / f"removed{number}")
    site.start()
    check(site.mnt / "bucket")
    site.process.terminate()
    site.wait()
    for number in numbers:
        (site.directory / f"removed{number}").rename(site.drives[number])


def assert_any_two_drives_hold(site, expected):
    """Only whole drives pass, so this is how a heal is checked."""

    def check(bucket):
        assert snapshot(bucket) == expected

    site.stop()
    for numbers in ((0, 1), (2, 3)):
        read_without(site, numbers, check)


def drive_states(site):
    return [drive["state"] for drive in site.status()["drives"]]


def heal(site, *flags):
    return json.loads(site.xlfs("heal", site.mnt, "--json", *flags).stdout)


@pytest.fixture
def on_ext4(lab):
    site = lab.site()
    for drive in site.drives:
        mount_ext4(drive, 256)
    return site.start()


@pytest.mark.time_limit(900)
def test_any_two_of_four_drives_may_be_removed(lab, site):
    populate(site)
    run("rsync", "-a", f"{REAL_TREE}/", f"{site.mnt}/bucket/include/", timeout=600)
    original = lab.directory / "original"
    run("rsync", "-a", f"{site.mnt}/bucket/", f"{original}/", timeout=600)
    assert_same_tree(REAL_TREE, original / "include")
    site.stop()
    for numbers in itertools.combinations(range(4), 2):
        read_without(site, numbers, lambda bucket: assert_same_tree(original, bucket))


def test_below_write_quorum_writes_fail_and_reads_go_on(site):
    expected = populate(site)
    site.stop()

    def check(bucket):
        with pytest.raises(OSError) as failure:
            write_synced(bucket / "new", b"nowhere to go")
        assert failure.value.errno in (errno.EROFS, errno.EIO)
        assert snapshot(bucket) == expected
        status = site.status()
        assert (status["state"], status["writable"]) == ("degraded", False)

    read_without(site, (1, 2), check)
    write_synced(site.start().mnt / "bucket/new", b"writable again")


def test_an_empty_directory_is_filled_only_by_heal(site):
    expected = populate(site)
    site.stop()
    shutil.rmtree(site.drives[0])
    site.drives[0].mkdir()

    site.start()
    write_synced(site.mnt / "bucket/meanwhile", b"on three drives")
    expected = snapshot(site.mnt / "bucket") | expected
    assert drive_states(site)[0] == "unformatted"
    assert list(site.drives[0].iterdir()) == []

    report = heal(site)
    assert report["adopted_drives"] == [str(site.drives[0])]
    assert site.status()["problems"] == []
    assert_any_two_drives_hold(site, expected)


def test_a_stale_drive_brings_nothing_back_and_catches_up(site):
    populate(site)
    site.stop()

    def change(bucket):
        (bucket / "small").write_text("newer")
        shutil.rmtree(bucket / "dir")
        (bucket / "added").write_bytes(random_bytes(2 * MIB))
        expected.update(snapshot(bucket))

    expected = {}
    read_without(site, [0], change)
    site.start()
    assert snapshot(site.mnt / "bucket") == expected
    wait_until(lambda: drive_states(site) == ["online"] * 4, "the drive to catch up")
    assert_any_two_drives_hold(site, expected)


@pytest.mark.parametrize("victim", ["part.*", "xl.meta"])
def test_bitrot_on_two_drives_is_read_around_and_healed(site, victim):
    expected = populate(site)
    site.stop()
    for drive in site.drives[:2]:
        paths = list((drive / "bucket").rglob(victim))
        assert paths
        for path in paths:
            flip_a_byte(path)

    site.start()
    assert snapshot(site.mnt / "bucket") == expected
    assert heal(site, "--deep")["versions_lost"] == 0
    assert heal(site, "--deep")["keys_healed"] == 0
    assert_any_two_drives_hold(site, expected)


def test_a_read_heals_the_shard_that_it_found_rotten(site):
    expected = populate(site)
    shards = [next((drive / "bucket/dir/medium").glob("*/part.1")) for drive in site.drives]
    site.stop()
    # Each block loses two shards, and each of three shards two blocks, so a data shard is hit.
    healthy = [shard.read_bytes() for shard in shards]
    for block, shard in enumerate(shards[:3]):
        for other in range(3):
            if other != block:
                flip_a_byte(shard, other * (MIB // 2 + 32) + 100)

    site.start()
    assert snapshot(site.mnt / "bucket") == expected
    wait_until(lambda: [shard.read_bytes() for shard in shards] == healthy, "heal on read")


def test_what_cannot_be_saved_is_an_error_and_is_listed(site):
    populate(site)
    site.stop()
    for drive in site.drives[:3]:
        flip_a_byte(next((drive / "bucket/dir/medium").glob("*/part.1")))

    site.start()
    with pytest.raises(OSError) as failure:
        (site.mnt / "bucket/dir/medium").read_bytes()
    assert failure.value.errno == errno.EIO
    assert (site.mnt / "bucket/small").read_bytes() == random_bytes(100, 100)

    result = site.xlfs("heal", site.mnt, "--deep", check=False)
    assert result.returncode == 1
    assert [line.split(",")[0] for line in result.stdout.splitlines()[:-1]] == [
        "Lost: bucket/dir/medium"
    ]
    assert site.status()["state"] == "degraded"


def test_a_loss_that_only_the_scanner_has_met_shows_in_the_status(site):
    file = site.bucket() / "file"
    file.write_bytes(random_bytes(3 * MIB))
    site.stop()
    for drive in site.drives[:3]:
        next((drive / "bucket/file").glob("*/part.1")).unlink()

    site.start("scanner_speed=fastest")
    (problem,) = wait_until(lambda: site.status()["problems"], "the scan")
    assert problem.startswith("1 version cannot be read")
    file.unlink()
    wait_until(lambda: site.status()["state"] == "ok", "a scan without the file")


@pytest.mark.root
def test_a_drive_fails_under_load_and_its_replacement_is_healed_unasked(on_ext4):
    site = on_ext4
    populate(site)
    data = random_bytes(24 * MIB)
    with open(site.mnt / "bucket/during", "wb", buffering=0) as file:
        file.write(data[: 12 * MIB])
        cut_off(site.drives[0])
        file.write(data[12 * MIB :])
        os.fsync(file.fileno())
    site.sync()
    assert (site.mnt / "bucket/during").read_bytes() == data
    expected = snapshot(site.mnt / "bucket")
    assert drive_states(site) == ["offline", "online", "online", "online"]

    run("umount", "--lazy", site.drives[0])
    mount_ext4(site.drives[0], 256)
    wait_until(lambda: drive_states(site) == ["online"] * 4, "the new drive to be healed")
    site.stop()
    for drive in site.drives[2:]:
        run("umount", drive)
    assert snapshot(site.start().mnt / "bucket") == expected


@pytest.mark.root
def test_a_flush_that_fails_is_not_called_a_success(on_ext4):
    site = on_ext4
    expected = populate(site)
    descriptor = os.open(site.mnt / "bucket/doomed", os.O_CREAT | os.O_WRONLY)
    os.write(descriptor, b"never stored")
    for drive in site.drives[:2]:
        cut_off(drive)

    assert site.xlfs("sync", site.mnt, "--timeout", "20s", check=False).returncode == 1
    with pytest.raises(OSError):
        os.write(descriptor, b", nor this")
        os.fsync(descriptor)
    os.closerange(descriptor, descriptor + 1)
    assert site.status()["state"] == "degraded"
    assert (site.mnt / "bucket/large").read_bytes() == random_bytes(18 * MIB, 18 * MIB)
    result = site.xlfs("umount", site.mnt, check=False)
    assert result.returncode == 1 and "flush failed" in result.stderr
    assert site.wait() == 1

    for drive in site.drives[:2]:
        remount(drive)
    assert snapshot(site.start().mnt / "bucket").items() >= expected.items()


@pytest.mark.root
def test_what_was_fsynced_survives_a_power_cut_on_every_drive(on_ext4):
    site = on_ext4
    populate(site)
    bucket = site.mnt / "bucket"
    (bucket / "dir").rename(bucket / "renamed")
    write_synced(bucket / "streamed", random_bytes(9 * MIB + 7))
    write_synced(bucket / "small", b"overwritten")
    expected = snapshot(bucket)

    for drive in site.drives:
        cut_off(drive)
    site.kill()
    for drive in site.drives:
        remount(drive)
    assert snapshot(site.start().mnt / "bucket") == expected


@pytest.mark.root
@pytest.mark.parametrize("history", [False, True], ids=["unversioned", "versioned"])
@pytest.mark.parametrize("scarce", ["bytes", "inodes"])
def test_full_drives_give_enospc_and_can_be_emptied(lab, scarce, history):
    site = lab.site(options=["history=1d"] if history else [])
    for drive in site.drives:
        if scarce == "bytes":
            mount_ext4(drive, 128)
        else:
            mount_tmpfs(drive, "size=512m,nr_inodes=2000")
    bucket = site.start().bucket()
    size = 3 * MIB if scarce == "bytes" else 10

    stored = 0
    with pytest.raises(OSError) as failure:
        for stored in range(5000):
            write_synced(bucket / str(stored), random_bytes(size, stored))
    assert failure.value.errno == errno.ENOSPC
    assert stored > 5

    site.restart()
    for number in range(stored):
        assert (bucket / str(number)).read_bytes() == random_bytes(size, number)
    for path in bucket.iterdir():
        path.unlink()
    site.sync()
    if history:
        site.xlfs("purge", bucket, "--older-than", "0", "--yes")

    def has_room_again():
        try:
            for number in range(stored // 2):
                write_synced(bucket / str(number), random_bytes(size, number))
        except OSError as error:
            assert error.errno == errno.ENOSPC
            return False
        return True

    wait_until(has_room_again, "the space to come back")


@pytest.mark.root
def test_a_call_that_waits_for_a_frozen_drive_holds_up_no_read(lab, on_ext4):
    site = on_ext4
    bucket = site.bucket()
    for name in ("changed", "read"):
        (bucket / name).write_text(name)
    site.sync()
    run("fsfreeze", "--freeze", site.drives[0])
    try:
        chmod = lab.spawn("chmod", "600", bucket / "changed", log=lab.directory / "chmod.log")
        wait_until(lambda: site.status()["unsettled"]["files"], "the daemon to take the chmod")
        assert (bucket / "read").read_text() == "read"
        assert chmod.poll() is None
    finally:
        run("fsfreeze", "--unfreeze", site.drives[0])
    assert chmod.wait() == 0


def test_a_drive_that_returns_catches_up_by_itself(lab):
    site = lab.site(listen=False).start()
    bucket = site.bucket("bkt")
    away = site.drives[0].rename(site.directory / "away")
    wait_until(lambda: site.status()["drives"][0]["state"] == "offline", "the drive to be missed")
    (bucket / "missed").write_bytes(random_bytes(2 * MIB))
    site.restart()
    away.rename(site.drives[0])
    wait_until(lambda: site.status()["drives"][0]["state"] == "online", "the drive to catch up")
    keys = [{meta.parent.name for meta in it.glob("bkt/**/xl.meta")} for it in site.drives[:2]]
    assert "missed" in keys[0] and keys[0] == keys[1]

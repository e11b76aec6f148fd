"""Sites that get more drives and give some up, and MinIO deployments of several sets or pools."""

import json
import os
import shutil

import pytest

from adopted_objects import MIB, Objects, make_versioned, prose
from harness import REAL_TREE, assert_same_tree, random_bytes, run, snapshot


def pools_of(site):
    return json.loads(site.xlfs("pool", "list", site.address, "--json").stdout)["pools"]


def drain(site, pool, *flags, **options):
    return site.xlfs("pool", "drain", site.address, pool.pattern, "--yes", *flags, **options)


def wipe(server):
    for drive in server.drives:
        shutil.rmtree(drive)
        drive.mkdir()


def lasting_versions(site, path):
    return [version for version in site.versions(path) if not version["checkpoint"]]


def keys_on(drive):
    return {path.parent.name for path in (drive / "bkt").rglob("xl.meta")}


def test_one_drive_becomes_four_while_files_stay_open(lab):
    site, new = lab.site(drives=1, options=["history=1d"]).start(), lab.site("new")
    bucket = site.bucket("bkt")
    run("rsync", "-a", f"{REAL_TREE}/netfilter/", bucket / "tree")
    large = random_bytes(20 * MIB)
    (bucket / "large").write_bytes(large)
    os.link(bucket / "large", bucket / "link")
    site.xlfs("snapshot", "create", site.mnt, "before")
    versions = lasting_versions(site, bucket / "large")

    with open(bucket / "large", "r+b", buffering=0) as file:
        assert "Pool 2 is active" in site.xlfs("pool", "add", site.mnt, new.pattern).stdout
        pools = site.status()["pools"]
        assert [(pool["state"], pool["parity"]) for pool in pools] == [("active", 0), ("active", 2)]
        file.write(b"changed")
        os.fsync(file.fileno())
        assert "can be wiped" in drain(site, site, "--wait").stdout
        wipe(site)
        assert file.read() == large[7:]
        file.write(b"end")
    assert [pool["state"] for pool in pools_of(site)] == ["drained", "active"]
    assert [drive["path"] for drive in site.status()["drives"]] == list(map(str, new.drives))
    site.kill_server()
    site.stop()
    assert os.listdir(site.drives[0]) == []

    # The old source still leads to the site, and says what to write in its place.
    assert f"name the pool of {new.drives[0]}" in " ".join(site.start().warnings())
    site.stop()
    assert os.listdir(site.drives[0]) == []
    site.pattern = new.pattern
    for drive in new.drives[:2]:
        drive.rename(f"{drive}.away")
    site.start()
    assert_same_tree(f"{REAL_TREE}/netfilter", bucket / "tree")
    assert (bucket / "link").read_bytes() == b"changed" + large[7:] + b"end"
    assert (site.mnt / ".at/snapshots/before/bkt/large").read_bytes() == large
    assert lasting_versions(site, bucket / "large")[-1]["version_id"] == versions[-1]["version_id"]


def test_a_drain_sends_a_peer_nothing(lab):
    a, b, new = lab.site().start(), lab.site("b").start(), lab.site("new", drives=2)
    relay = lab.relay(b)
    a.add_peer(b)
    (a.bucket("bkt") / "file").write_bytes(random_bytes(3 * MIB))
    a.sync(peers=True)
    before, versions = relay.request_bytes, lasting_versions(b, b.mnt / "bkt/file")
    a.xlfs("pool", "add", a.mnt, new.pattern)
    drain(a, a, "--wait")
    a.sync(peers=True)
    assert relay.request_bytes - before < MIB / 4
    assert lasting_versions(b, b.mnt / "bkt/file") == versions
    (a.mnt / "bkt/file").rename(a.mnt / "bkt/moved")
    a.sync(peers=True)
    assert (b.mnt / "bkt/moved").read_bytes() == random_bytes(3 * MIB)
    assert relay.request_bytes - before < MIB / 2


def test_mistakes_with_pools_are_refused(lab):
    site, used, new = lab.site().start(), lab.site("used", drives=2), lab.site("new", drives=2)
    (used.drives[1] / "precious").write_text("kept")
    for arguments, cause in [
        (["add", used.pattern], "is not empty"),
        (["add", site.pattern], "is a drive of this site"),
        (["add", lab.directory / "mistyped"], "does not exist"),
        (["add", site.mnt], "choose a place outside"),
        (["add", new.pattern, "--parity", "2"], "parity"),
        (["drain", site.pattern, "--yes"], "no other pool"),
        (["drain", site.drives[0], "--yes"], "no pool has exactly these drives"),
    ]:
        result = site.xlfs("pool", arguments[0], site.mnt, *arguments[1:], check=False)
        assert result.returncode != 0 and cause in result.stderr, arguments
    assert len(pools_of(site)) == 1
    assert [os.listdir(drive) for drive in used.drives + new.drives] == [[], ["precious"], [], []]

    site.xlfs("pool", "add", site.mnt, new.pattern)
    site.stop()
    wipe(new)
    assert "none of its drives is there" in site.refusal()


def test_minio_serves_the_pools_that_xlfs_has_made_and_drained(lab):
    site, new = lab.site().start(), lab.site("new", drives=6)
    objects = Objects()
    make_versioned(site.s3())
    objects.fill(site.s3(), ".old")
    site.xlfs("pool", "add", site.mnt, new.pattern, "--parity", "2")
    for number in range(24):
        objects.put(site.s3(), f"new/{number}", prose(900, number))
    assert keys_on(new.drives[0]) and keys_on(site.drives[0])
    site.stop()

    minio = lab.minio(drives=site)
    minio.launch(site.pattern, new.pattern)
    objects.assert_served_by(minio.wait_until_ready())
    objects.fill(minio.s3(), ".minio")
    minio.stop()

    drain(site.start(), site, "--wait")
    objects.assert_served_by(site)
    site.stop()
    wipe(site)
    minio.launch(new.pattern)
    objects.assert_served_by(minio.wait_until_ready())


@pytest.mark.parametrize("shape", ["sets", "pools"])
def test_a_minio_of_several_sets_or_pools_is_taken_over_and_given_back(lab, shape):
    minio = lab.minio(drives=12 if shape == "sets" else 4)
    second = lab.minio("second", drives=6)
    minio.env = {"MINIO_ERASURE_SET_DRIVE_COUNT": "4"} if shape == "sets" else {}
    patterns = [minio.pattern] if shape == "sets" else [minio.pattern, second.pattern]
    drives = minio.drives if shape == "sets" else minio.drives + second.drives
    minio.launch(*patterns)
    objects, s3 = Objects(), minio.wait_until_ready().s3()
    make_versioned(s3)
    objects.fill(s3, ".bin")
    for number in range(40):
        objects.put(s3, f"many/{number}", prose(200_000, number))
    minio.stop()
    assert keys_on(drives[0]) and keys_on(drives[-1])

    site = lab.site(drives=minio)
    site.pattern = " ".join(patterns)
    before = [snapshot(drive) for drive in drives]
    found = json.loads(site.xlfs("check", site.pattern, "--json").stdout)
    assert [snapshot(drive) for drive in drives] == before
    assert found["unservable"] == []
    assert found["buckets"][0]["versions"] == len(objects.versions)
    assert [pool["sets"] for pool in found["pools"]] == ([3] if shape == "sets" else [1, 1])

    objects.assert_served_by(site.start())
    bucket = site.mnt / "bkt"
    objects.assert_in(bucket)
    objects.overwrite(bucket, "parts.bin", 3 * MIB, b"changed")
    for number in range(0, 40, 3):
        objects.rename(bucket, f"many/{number}", f"many/renamed-{number}")
    objects.fill(site.s3(), ".new")
    peer = lab.site("b", drives=1).start()
    site.add_peer(peer)
    site.sync(peers=True)
    objects.assert_in(peer.mnt / "bkt")
    site.xlfs("peer", "remove", site.mnt, "b", "--yes")

    had = keys_on(drives[-1])
    site.stop()
    shutil.rmtree(drives[-1])
    drives[-1].mkdir()
    site.start().xlfs("heal", site.mnt)
    assert keys_on(drives[-1]) == had
    site.stop()
    minio.launch(*patterns)
    objects.assert_served_by(minio.wait_until_ready())

"""A change that can be neither stored nor sent is parked, and all else goes on."""

import os

import pytest

from disks import flip_a_byte, mount_tmpfs
from groups import Link, fsync_path, last_cut, parked, set_role, standby_pair
from harness import random_bytes, run, wait_until, write_synced

MIB = 1 << 20


def damage(site, key):
    """What is left looks newer than the peer's version, so the site may not fetch that one."""
    (site.bucket("spare") / "newer").write_text("newer")
    site.sync(peers=True)
    site.stop()
    for drive in site.drives:
        meta = drive / "bucket" / key / "xl.meta"
        meta.write_bytes((drive / "spare/newer/xl.meta").read_bytes())
        flip_a_byte(meta, 150)
    site.start()


def keys(site):
    return [one["Key"] for one in site.s3().list_objects_v2(Bucket="bucket").get("Contents", [])]


@pytest.fixture
def stuck(lab):
    """A pair whose primary has renamed a directory that holds a damaged file."""
    a, b, _ = standby_pair(lab)
    (a.mnt / "bucket/old").mkdir()
    for name in ("bad", "good"):
        (a.mnt / "bucket/old" / name).write_text(name)
    a.sync(peers=True)
    damage(a, "old/bad")
    (a.mnt / "bucket/old").rename(a.mnt / "bucket/new")
    assert "xlfs parked" in a.xlfs("sync", a.mnt, check=False).stderr
    return a, b


@pytest.mark.time_limit(300)
def test_a_damaged_file_holds_up_nothing_but_its_own_move(stuck):
    a, b = stuck
    moved = a.mnt / "bucket/new"
    assert parked(a)["bucket/new/bad"]["peer"] is None
    assert a.check()[0] == 2
    assert "new/good" in keys(a)
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "strict")
    write_synced(moved / "later", b"later")
    cut = last_cut(b, a) / "bucket"
    assert [(cut / "new" / name).read_text() for name in ("good", "later")] == ["good", "later"]
    with pytest.raises(OSError, match="Input/output"):
        (cut / "new/bad").read_text()
    assert b.check()[0] == 2

    run("sh", "-c", 'cd "$0"; seq 8300 | xargs touch && seq 8300 | xargs rm', moved, timeout=200)
    a.kill()
    a.start()
    assert "bucket/new/bad" in wait_until(lambda: parked(a), "the change to be parked again")
    (moved / "bad").unlink()
    a.sync(peers=True)
    assert parked(a) == {}
    assert os.listdir(b.mnt / "bucket") == ["new"]
    assert sorted(os.listdir(b.mnt / "bucket/new")) == ["good", "later"]


def test_discarding_a_parked_move_shows_the_file_where_it_is_stored(stuck):
    a, _ = stuck
    assert not (a.mnt / "bucket/old").exists()
    assert a.xlfs("parked", "retry", a.mnt, "bucket/new/bad", check=False).returncode == 1
    assert "nothing is parked" in a.xlfs("parked", "retry", a.mnt, "typo", check=False).stderr
    assert a.xlfs("parked", "discard", a.mnt, "bucket/new/bad", check=False).returncode != 0
    a.xlfs("parked", "discard", a.mnt, a.mnt / "bucket/new/bad", "--yes")
    assert "Nothing is parked" in a.xlfs("parked", a.mnt).stdout
    a.sync()
    assert [os.listdir(a.mnt / "bucket" / name) for name in ("old", "new")] == [["bad"], ["good"]]


REPLACEMENTS = {
    "rm": lambda site, file: file.unlink(),
    "truncation": lambda site, file: file.write_text("anew"),
    "rename": lambda site, file: run("sh", "-c", 'printf anew >"$0.t"; mv "$0.t" "$0"', file),
    "put": lambda site, file: site.s3().put_object(Bucket="bucket", Key="bad", Body=b"anew"),
    "delete": lambda site, file: site.s3().delete_object(Bucket="bucket", Key="bad"),
}


@pytest.mark.parametrize("way", REPLACEMENTS)
def test_a_damaged_key_can_be_removed_or_replaced(lab, way):
    a, b, _ = standby_pair(lab)
    file = a.mnt / "bucket/bad"
    file.write_text("lost")
    a.sync(peers=True)
    damage(a, "bad")
    for script in ('cat "$0"', 'echo more >>"$0"', 'chmod 644 "$0"', 'mv "$0" "$0.2"'):
        assert run("sh", "-c", script, file, check=False).returncode != 0
    REPLACEMENTS[way](a, file)
    a.sync(peers=True)
    expected = {} if way in ("rm", "delete") else {"bad": "anew"}
    for site in (a, b):
        assert {one.name: one.read_text() for one in (site.mnt / "bucket").iterdir()} == expected
    assert list(a.drives[0].glob(".xlfs.sys/set-aside/damaged-*/bucket/bad/xl.meta"))


def test_a_removal_that_the_peer_refuses_is_parked(lab):
    a, b = lab.site("a").start(), lab.site("b").start()
    link = Link(lab, a, b, "--mode", "strict")
    a.s3().create_bucket(Bucket="bucket", ObjectLockEnabledForBucket=True)
    held = {"Bucket": "bucket", "Key": "held"}
    held["VersionId"] = a.s3().put_object(**held, Body=b"evidence")["VersionId"]
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "async")
    link.cut()
    b.s3().put_object_legal_hold(**held, LegalHold={"Status": "ON"})
    a.s3().delete_object(**held)
    link.mend()
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "strict")

    write_synced(a.bucket("other") / "file", b"goes on")
    assert (last_cut(b, a) / "other/file").read_text() == "goes on"
    assert parked(a)["bucket/held"]["peer"] == "b"
    b.s3().put_object_legal_hold(**held, LegalHold={"Status": "OFF"})
    a.xlfs("parked", "retry", a.mnt, "bucket/held")
    a.sync(peers=True)
    assert parked(a) == {} and keys(b) == []


@pytest.mark.root
@pytest.mark.time_limit(240)
def test_a_file_that_is_too_big_for_the_peer_is_parked_and_the_standby_says_so(lab):
    a, b = lab.site("a").start(), lab.site("b", drives=1)
    mount_tmpfs(b.drives[0], "size=150m")
    a.add_peer(b.start())
    set_role(b, "passive")
    bucket = a.bucket()
    a.sync(peers=True)
    free = b.status()["free_bytes"]
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "strict")

    (bucket / "huge").write_bytes(random_bytes(200 * MIB))
    with pytest.raises(OSError, match="Input/output"):
        fsync_path(bucket / "huge")
    write_synced(bucket / "later", random_bytes(20 * MIB))
    assert (last_cut(b, a) / "bucket/later").stat().st_size == 20 * MIB
    assert list(parked(a)) == ["bucket/huge"]
    assert b.check()[0] == 2
    assert b.status()["free_bytes"] > free - 40 * MIB

    (bucket / "huge").unlink()
    a.sync(peers=True)
    assert parked(a) == {}
    wait_until(lambda: b.check()[0] != 2, "the standby to be well")

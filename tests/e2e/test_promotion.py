"""A promotion opens a term, and what the old primary had not delivered never becomes current."""

import os

import pytest

from groups import Link, conflicts, report, set_role, standby_pair, wait_until_following
from harness import assert_same_tree, random_bytes, snapshot, wait_until, write_synced
from relay import Fault

MIB = 1 << 20


def test_a_returning_primary_follows_and_its_last_writes_are_listed(lab):
    a, b, link = standby_pair(lab, "history=30d")
    old, new = a.mnt / "bucket", b.mnt / "bucket"
    (old / "directory").mkdir()
    for name in ("changed", "deleted", "both", "directory/moved"):
        (old / name).write_text("agreed")
    # Not through the mount, where a cut during the write would leave a checkpoint to send as well.
    a.s3().put_object(Bucket="bucket", Key="large", Body=random_bytes(20 * MIB))
    a.sync(peers=True)

    link.cut()
    (old / "deleted").unlink()
    (old / "directory").rename(old / "renamed")
    for name in ("changed", "created", "both"):
        write_synced(old / name, b"never delivered")
    a.kill()
    assert "turns passive" in set_role(b, "active")
    (new / "both").write_text("of the new term")
    before = snapshot(new)

    link.mend()
    a.start()
    with pytest.raises(OSError, match="Read-only"):
        (old / "too late").write_text("")
    wait_until_following(a)
    for site in (a, b):
        site.sync(peers=True)
    assert snapshot(new) == before
    assert_same_tree(new, old)
    assert sum(site.status()["peers"][0]["sent_bytes"] for site in (a, b)) < MIB

    for site in (a, b):
        listed = conflicts(site)
        assert {"changed", "created", "deleted", "both", "renamed/moved"} <= set(listed)
        assert all(loser["stranded"] for one in listed.values() for loser in one["losers"])
        assert site.check()[0] == 1
    b.xlfs("restore", new / "created", listed["created"]["losers"][0]["version_id"])
    assert (new / "created").read_text() == "never delivered"
    b.xlfs("conflicts", b.mnt, "--settle", "--yes")
    b.sync(peers=True)
    wait_until(lambda: [site.check()[0] for site in (a, b)] == [0, 0], "all to be well")
    assert_same_tree(new, old)


def test_a_primary_that_never_stopped_is_fenced_when_the_link_returns(lab):
    a, b, link = standby_pair(lab)
    with open(a.mnt / "bucket/table", "wb", buffering=0) as table:
        table.write(b"1000 rows")
        a.sync(peers=True)
        link.cut()
        set_role(b, "active")
        os.pwrite(table.fileno(), b" 600", 0)
        os.fsync(table.fileno())
        link.mend()
        wait_until_following(a)
        with pytest.raises(OSError, match="Read-only"):
            table.write(b"more")
    a.sync(peers=True)
    assert [(site.mnt / "bucket/table").read_text() for site in (a, b)] == ["1000 rows"] * 2
    assert "table" in conflicts(b)


def test_taking_over_is_one_command_and_loses_nothing(lab):
    a, b, _ = standby_pair(lab)
    for old, new in ((a, b), (b, a)):
        (old.mnt / "bucket" / old.name).write_text("only in the journal")
        assert "handed over" in set_role(new, "active", "--take-over")
        assert (new.mnt / "bucket" / old.name).read_text() == "only in the journal"
        assert [site.status()["role"] for site in (old, new)] == ["passive", "active"]
    assert conflicts(a) == {}
    assert "goes with" in a.xlfs("role", a.mnt, "passive", "--take-over", check=False).stderr


def test_sites_that_are_made_active_side_by_side_share_a_term(lab):
    a, b, _ = standby_pair(lab)
    set_role(b, "active")
    for site in (a, b):
        (site.mnt / "bucket" / site.name).write_text("")
        site.sync(peers=True)
    assert (
        sorted(os.listdir(a.mnt / "bucket")) == sorted(os.listdir(b.mnt / "bucket")) == ["a", "b"]
    )


def test_a_third_site_gives_up_what_only_it_had_from_the_old_primary(lab):
    a, b, c = (lab.site(name, drives=1).start() for name in "abc")
    link = Link(lab, a, b)
    a.add_peer(c)
    for site in (b, c):
        set_role(site, "passive")
    (a.bucket() / "file").write_text("agreed")
    a.sync(peers=True)
    link.relays[1].set(Fault.CUT)
    (a.mnt / "bucket/file").write_text("only c has it")
    wait_until(lambda: (c.mnt / "bucket/file").read_text() == "only c has it")
    a.kill()
    c.stop()
    set_role(b, "active")
    link.mend()
    c.start()
    wait_until(lambda: "file" in conflicts(b), "the stranded version")
    wait_until_following(c)
    assert [(site.mnt / "bucket/file").read_text() for site in (b, c)] == ["agreed"] * 2
    assert report(c, "status")["role"] == "passive"

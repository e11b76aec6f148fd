"""The past is a state that the programs passed through, or an error that names what is missing."""

import json
import os

import pytest

from groups import Link, conflicts, now, standby_pair
from harness import run, wait_until
from relay import Fault


def test_a_file_that_was_open_is_exact_or_an_error(lab):
    """Without `history=`, no replaced checkpoint is kept."""
    site = lab.site().start()
    file = site.bucket() / "table"
    lab.mc("version", "enable", "a/bucket")
    file.write_text("before")
    site.sync()
    with open(file, "r+b", buffering=0) as table:
        table.write(b"synced")
        os.fsync(table.fileno())
        site.sync()
        then = now()
        assert (site.mnt / ".at" / then / "bucket/table").read_text() == "synced"
        later = now()
        table.write(b" and more")
        site.sync()
    with pytest.raises(OSError, match="Input/output"):
        (site.mnt / ".at" / later / "bucket/table").read_text()
    restored = site.xlfs("restore", file.parent, "--at", later, "--yes", check=False)
    assert restored.returncode == 1 and "bucket/table" in restored.stdout
    assert file.read_text() == "synced and more"


def test_a_time_within_a_run_of_changes_shows_the_state_before_them_and_says_so(lab):
    site = lab.site().start("history=30d")
    bucket = site.bucket()
    for name in "ab":
        (bucket / name).write_text("1")
    site.sync()
    with open(bucket / "a", "r+b", buffering=0) as first:
        first.write(b"2")
        (bucket / "b").write_text("2")
        then = now()
        first.write(b"3")
    site.restart("history=30d")
    past = site.mnt / ".at" / then
    assert [(past / "bucket" / name).read_text() for name in "ab"] == ["1", "1"]
    assert os.getxattr(past, "user.xlfs.moment").decode() < then
    assert "last whole state" in site.xlfs("restore", bucket, "--at", then, "--yes").stdout
    assert [(bucket / name).read_text() for name in "ab"] == ["1", "1"]


@pytest.mark.parametrize("loss", ["purge", "unversioned", "expiry"])
def test_a_copy_from_beyond_the_history_fails(lab, loss):
    options = {"purge": ["history=30d"], "unversioned": [], "expiry": ["history=1s"]}[loss]
    site = lab.site().start(*options, "scanner_speed=fastest")
    directory = site.bucket() / "dir"
    directory.mkdir()
    for name in ("kept", "changed", "deleted"):
        (directory / name).write_text("old")
    site.sync()
    then = now()
    (directory / "changed").write_text("new")
    (directory / "deleted").unlink()
    site.sync()
    if loss == "purge":
        site.xlfs("purge", directory, "--older-than", "0", "--yes")
    wait_until(lambda: len(site.versions(directory / "changed")) == 1, "the old version to go")

    copy = run("cp", "-a", site.mnt / ".at" / then / "bucket/dir", lab.directory, check=False)
    assert copy.returncode == 1 and "Input/output error" in copy.stderr
    if loss == "purge":
        assert "dir/changed" in copy.stderr and "dir/deleted" in copy.stderr
        assert (lab.directory / "dir/kept").read_text() == "old"
    assert site.xlfs("restore", directory, "--at", then, "--yes", check=False).returncode == 1


@pytest.mark.parametrize("attack", ["expiry", "purge", "rb"])
def test_a_standby_keeps_its_own_history_whatever_the_primary_does(lab, attack):
    own = ["history=1s", "scanner_speed=fastest"] if attack == "expiry" else ["history=30d"]
    a, b, _ = standby_pair(lab, *own, standby_options=["history=30d"])
    directory = a.mnt / "bucket/dir"
    directory.mkdir()
    for name in ("changed", "deleted"):
        (directory / name).write_text("old")
    a.sync(peers=True)
    then = now()
    (directory / "changed").write_text("new")
    (directory / "deleted").unlink()
    a.sync(peers=True)
    if attack == "rb":
        lab.mc("rb", "--force", "a/bucket")
    elif attack == "purge":
        assert "b still holds" in a.xlfs("purge", a.mnt, "--older-than", "0", "--yes").stdout
    else:
        wait_until(lambda: len(a.versions(directory / "changed")) == 1, "the old version to go")
    a.sync(peers=True)

    def past():
        directory = b.restart().mnt / ".at" / then / "bucket/dir"
        return {file.name: file.read_text() for file in directory.iterdir()}

    assert past() == {"changed": "old", "deleted": "old"}
    assert attack != "rb" or not (b.mnt / "bucket/dir").exists()
    purged = b.xlfs("purge", b.mnt, "--older-than", "0", "--yes", "--json")
    assert json.loads(purged.stdout)["versions_removed"] >= 2
    with pytest.raises(OSError, match="Input/output"):
        past()


def test_the_loser_of_an_open_conflict_does_not_expire(lab):
    a, b = (lab.site(name).start("history=1s", "scanner_speed=fastest") for name in "ab")
    link = Link(lab, a, b)
    a.bucket()
    a.sync(peers=True)
    link.cut()
    for site in (a, b):
        (site.mnt / "bucket/file").write_text(site.name)
        site.sync()
    link.mend()
    wait_until(lambda: conflicts(a) and conflicts(b), "the conflict")
    for text in ("old", "new"):
        (a.mnt / "bucket/witness").write_text(text)
        a.sync(peers=True)
    wait_until(lambda: len(a.versions(a.mnt / "bucket/witness")) == 1, "a later version to expire")
    a.xlfs("purge", a.mnt, "--older-than", "0", "--yes")
    assert len(a.versions(a.mnt / "bucket/file")) == 2
    assert "file" in conflicts(a) and a.check()[0] == 1
    a.xlfs("conflicts", a.mnt, "--settle", "--yes")
    wait_until(lambda: len(a.versions(a.mnt / "bucket/file")) == 1, "the settled loser to expire")


def test_removing_a_lost_site_does_not_bring_back_what_it_erased(lab):
    a, b, c = (lab.site(name, drives=1).start() for name in "abc")
    a.add_peer(b)
    to_c = lab.relay(c)
    a.add_peer(c)
    a.s3().create_bucket(Bucket="bucket")
    erased = {"Bucket": "bucket", "Key": "erased"}
    erased["VersionId"] = a.s3().put_object(**erased, Body=b"secret")["VersionId"]
    a.sync(peers=True)
    to_c.set(Fault.CUT)
    a.s3().delete_object(**erased)
    wait_until(lambda: os.listdir(b.mnt / "bucket") == [], "b to erase it")
    a.kill()
    to_c.set(Fault.NONE)
    b.xlfs("peer", "remove", b.mnt, "a", "--yes")
    wait_until(lambda: len(c.status()["peers"]) == 1, "c to hear of it")
    for site in (c, b):
        site.sync(peers=True)
    assert [os.listdir(site.mnt / "bucket") for site in (b, c)] == [[], []]

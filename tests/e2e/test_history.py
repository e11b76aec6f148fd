"""history=, .at/TIME, and the commands versions, restore and purge."""

import datetime
import errno
import json
import os
import pty
import shutil

import pytest

from harness import assert_same_tree, random_bytes, run, snapshot, wait_until

MIB = 1 << 20


@pytest.fixture
def site(lab):
    return lab.site(options=["history=30d"]).start()


def moment(site):
    """A time after every change so far, and before any later one."""
    site.sync()
    return datetime.datetime.now(datetime.UTC).isoformat().replace("+00:00", "Z")


def restore(site, path, time, *flags):
    return json.loads(site.xlfs("restore", path, "--at", time, "--yes", "--json", *flags).stdout)


def write_versions(site, file, *texts):
    """Returns their ids, oldest first."""
    for text in texts:
        file.write_text(text)
        site.sync()
    return [version["version_id"] for version in reversed(site.versions(file))]


def answer(site, reply, *arguments):
    """Runs a command on a terminal on which `reply` has been typed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{reply}\n".encode())
        return site.xlfs(*arguments, stdin=terminal, check=False)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_a_version_is_restored_with_its_metadata_as_a_new_version(site):
    file = site.bucket() / "file"
    file.write_text("first")
    file.chmod(0o640)
    os.setxattr(file, "user.colour", b"blue")
    os.utime(file, ns=(1, 1_234_567_891))
    before = file.stat()
    site.sync()
    first = site.versions(file)[0]["version_id"]
    file.write_text("the second")
    os.removexattr(file, "user.colour")
    site.sync()
    file.unlink()

    history = site.versions(file)
    assert [(it["delete_marker"], it["size_bytes"]) for it in history[:2]] == [
        (True, 0),
        (False, 10),
    ]
    assert first in site.xlfs("versions", file).stdout
    site.xlfs("restore", file, first)

    for _ in range(2):
        after = file.stat()
        assert file.read_text() == "first"
        assert os.getxattr(file, "user.colour") == b"blue"
        assert (after.st_ino, after.st_mode) == (before.st_ino, before.st_mode)
        assert after.st_mtime_ns == before.st_mtime_ns and after.st_ctime_ns > before.st_ctime_ns
        site.restart()
    assert [it["version_id"] for it in site.versions(file)[1:]] == [
        it["version_id"] for it in history
    ]


def test_a_tree_is_restored_to_a_time_and_the_restore_can_be_undone(lab, site):
    tree = site.bucket() / "tree"
    for directory in ("many", "empty", "renamed/deep"):
        (tree / directory).mkdir(parents=True)
    for number in range(300):
        (tree / f"many/{number}").write_text(str(number))
    for name in ("changed", "kept", "renamed/deep/file", "becomes a directory", "x" * 255):
        (tree / name).write_text(name)
    (tree / os.fsdecode(b"not \xff utf-8")).write_text("escaped")
    (tree / "large").write_bytes(random_bytes(18 * MIB))
    (tree / "symlink").symlink_to("kept")
    os.link(tree / "changed", tree / "hard link")
    os.mkfifo(tree / "fifo")
    outside = tree.with_name("tree outside")
    outside.write_text("old")
    original = lab.directory / "original"
    run("rsync", "-aHX", f"{tree}/", f"{original}/")
    inode = (tree / "renamed/deep/file").stat().st_ino
    then = moment(site)

    shutil.rmtree(tree / "many")
    (tree / "empty").rmdir()
    (tree / "renamed").rename(tree / "new name")
    for name in ("hard link", "symlink", "fifo", "becomes a directory", "x" * 255):
        (tree / name).unlink()
    (tree / "becomes a directory/inner").mkdir(parents=True)
    for path in (tree / "changed", tree / "large", tree / "added", outside):
        path.write_text("new")
    damaged = snapshot(tree)
    later = moment(site)

    past = site.mnt / ".at" / then / "bucket/tree"
    assert snapshot(past) == snapshot(original)
    plan = restore(site, tree, then, "--dry-run")
    assert (plan["files_restored"], plan["files_deleted"]) == (308, 2)
    assert snapshot(tree) == damaged
    assert {"action": "delete", "path": "bucket/tree/added"} in plan.pop("changes")

    assert restore(site, tree, then) == plan
    assert_same_tree(original, tree, "-HX")
    assert (tree / "renamed/deep/file").stat().st_ino == inode
    assert outside.read_text() == "new"
    assert len(site.versions(tree / "kept")) == 1
    site.restart()
    assert_same_tree(original, tree, "-HX")
    again = restore(site, tree, then)
    assert (again["files_restored"], again["files_deleted"]) == (0, 0)

    restore(site, tree, later)
    assert snapshot(tree) == damaged


def test_a_deleted_directory_is_restored_by_its_old_path(site):
    directory = site.bucket() / "a/b"
    directory.mkdir(parents=True, mode=0o710)
    (directory / "file").write_text("back")
    then = moment(site)
    shutil.rmtree(site.mnt / "bucket/a")

    restore(site, directory, then)
    assert (directory / "file").read_text() == "back"
    assert directory.stat().st_mode & 0o777 == 0o710


def test_restoring_one_name_leaves_the_other_names_of_the_file_alone(site):
    bucket = site.bucket()
    (bucket / "linked").write_text("old")
    os.link(bucket / "linked", bucket / "sibling")
    (bucket / "moved").write_text("old")
    then = moment(site)
    (bucket / "linked").write_text("new")
    (bucket / "moved").rename(bucket / "elsewhere")

    restore(site, bucket / "linked", then)
    restore(site, bucket / "moved", then)
    for _ in range(2):
        texts = {path.name: path.read_text() for path in bucket.iterdir()}
        assert texts == {"linked": "old", "sibling": "new", "moved": "old", "elsewhere": "old"}
        assert len({path.stat().st_ino for path in bucket.iterdir()}) == 4
        assert {path.stat().st_nlink for path in bucket.iterdir()} == {1}
        site.restart()


def test_a_restore_of_the_root_reaches_the_peer(pair):
    a, b = pair
    for name in ("one", "two"):
        (a.bucket(name) / "file").write_text("old")
    then = moment(a)
    (a.mnt / "one/file").write_text("new")
    (a.mnt / "two/file").rename(a.mnt / "two/renamed")
    a.sync(peers=True)

    restore(a, a.mnt, then)
    a.sync(peers=True)
    found = {str(path.relative_to(b.mnt)): path.read_text() for path in b.mnt.glob("*/*")}
    assert found == {"one/file": "old", "two/file": "old"}


def test_the_past_is_unlisted_and_read_only(site):
    (site.bucket() / "file").write_text("old")
    past = site.mnt / ".at" / moment(site) / "bucket/file"
    assert os.listdir(site.mnt) == ["bucket"]
    with pytest.raises(OSError) as failure:
        past.write_text("rewritten")
    assert failure.value.errno == errno.EROFS
    assert past.read_text() == "old"


def test_restore_refuses_what_would_lose_data(lab):
    site = lab.site().start()
    file = site.bucket() / "file"
    file.write_text("old")
    then = moment(site)
    file.write_text("the only copy")

    def refusal(*arguments):
        result = site.xlfs("restore", *arguments, "--yes", check=False)
        assert result.returncode == 1
        assert file.read_text() == "the only copy"
        return result.stderr

    assert "not versioned" in refusal(file.parent, "--at", then)
    site.restart("history=1d")
    assert "does not reach back" in refusal(file.parent, "--at", then)
    assert "future" in refusal(file, "--at", "2200-01-01T00:00Z")
    assert "no version" in refusal(file.with_name("typo"), "--at", then)
    assert "no such version" in refusal(file, "00000000-0000-4000-8000-000000000000")
    assert "not a version id" in refusal(file, "latest")
    assert "--at" in refusal(file.parent, "null")


def test_destructive_commands_ask_first(site):
    file = site.bucket() / "file"
    file.write_text("old")
    then = moment(site)
    file.write_text("new")

    for command in (["restore", file, "--at", then], ["purge", file, "--older-than", "0"]):
        before = site.versions(file)
        unasked = site.xlfs(*command, check=False)
        assert unasked.returncode == 1 and "--yes" in unasked.stderr
        assert answer(site, "", *command).returncode == 1
        assert site.versions(file) == before
        assert answer(site, "y", *command).returncode == 0
        assert site.versions(file) != before
    assert file.read_text() == "old"


def test_purge_removes_only_old_versions_below_its_path(site):
    bucket = site.bucket()
    (bucket / "dir").mkdir()
    inside, deleted, beside = bucket / "dir/file", bucket / "dir/deleted", bucket / "dir.txt"
    for file in (inside, deleted, beside):
        write_versions(site, file, "1", "2", "3")
    deleted.unlink()

    def purge(age):
        result = site.xlfs("purge", bucket / "dir", "--older-than", age, "--yes", "--json")
        return json.loads(result.stdout)["versions_removed"]

    assert purge("1h") == 0
    assert purge("0") == 5
    assert (len(site.versions(inside)), len(site.versions(beside))) == (1, 3)
    assert site.xlfs("versions", deleted, check=False).returncode == 1
    site.restart()
    assert (os.listdir(bucket / "dir"), inside.read_text()) == (["file"], "3")


def test_purge_keeps_what_a_peer_is_still_owed(pair):
    a, b = pair
    file = a.bucket() / "file"
    a.sync(peers=True)
    b.stop()
    ids = write_versions(a, file, "1", "2")

    assert "still owed" in a.xlfs("purge", a.mnt, "--older-than", "0", "--yes").stdout
    b.start()
    a.sync(peers=True)
    assert [it["version_id"] for it in b.versions(b.mnt / "bucket/file")] == ids[::-1]


def test_history_switches_versioning_on_in_old_and_new_buckets(lab):
    site = lab.site().start()
    assert write_versions(site, site.bucket("before") / "file", "1", "2") == ["null"]

    site.restart("history=1d")
    site.s3().create_bucket(Bucket="by-s3")
    wait_until(lambda: site.s3().get_bucket_versioning(Bucket="by-s3").get("Status") == "Enabled")
    assert len(write_versions(site, site.mnt / "before/file", "3", "4")) == 3
    assert len(write_versions(site, site.bucket("after") / "file", "1", "2")) == 2


def test_history_expires_old_versions_but_only_in_the_mounted_bucket(site):
    write_versions(site, site.bucket("mounted") / "file", "1", "2", "3")
    write_versions(site, site.bucket("another") / "file", "1", "2", "3")

    site.restart("bucket=mounted", "history=1ms", "scanner_speed=fastest")
    wait_until(lambda: len(site.versions(site.mnt / "file")) == 1, "old versions to expire")
    assert (site.mnt / "file").read_text() == "3"
    assert len(site.s3().list_object_versions(Bucket="another")["Versions"]) == 3

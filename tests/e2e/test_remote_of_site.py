"""What a mount of an xlfs site's URL has beyond plain S3."""

import json
import os
import stat
import threading

import pytest

from harness import assert_same_tree, random_bytes, run, snapshot, tool, write_synced
from identities import SECRET, add_user, statement
from remote_mounts import BUCKET, Proxy, RemoteMount, keys_in

MIB = 1 << 20


@pytest.fixture
def home(lab):
    """A site with its own mount, whose bucket is `root`."""
    site = lab.site(options=[f"audit_log={lab.directory}/audit"]).start()
    site.root = site.bucket(BUCKET)
    return site


@pytest.mark.root
def test_rsync_of_a_server_is_exact_on_both_mounts(lab, home):
    source = lab.directory / "source"
    deep = source.joinpath(*["d" * 250] * 12)
    deep.mkdir(parents=True)
    (deep / ("\udcff" * 200)).write_bytes(random_bytes(3000))
    (source / "large").write_bytes(random_bytes(17 * MIB))
    for name in ("second", "third"):
        os.link(source / "large", deep / name)
    (source / "symlink").symlink_to("large")
    os.mknod(source / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.setxattr(source / "large", "user.long", random_bytes(3000))
    os.setxattr(deep, "trusted.mark", b"1")
    run(tool("setfacl"), "-m", "u:1234:rw,d:g:99:r", deep)
    run(tool("setfacl"), "-m", "u:1234:rw", source / "large")

    remote = RemoteMount(lab, [home.url]).start("dev")
    run("rsync", "-aHAX", f"{source}/", remote.mnt / "copy")
    remote.restart("dev")
    for root in (remote.mnt, home.root):
        assert_same_tree(source, root / "copy", "-HAX")
    assert (remote.mnt / "copy/large").stat().st_ino == (home.root / "copy/large").stat().st_ino
    assert remote.traffic()["sent_bytes"] == 0 and remote.traffic()["store"]["protocol"] == "xlfs"
    usage = json.loads(home.xlfs("usage", home.root, "--json").stdout)
    assert usage["total"]["files"] == 4
    ours, theirs = os.statvfs(remote.mnt), os.statvfs(home.mnt)
    assert (ours.f_blocks, ours.f_frsize) == (theirs.f_blocks, theirs.f_frsize)
    assert f"{BUCKET}/copy/large" in (lab.directory / "audit").read_text()


def test_hard_links_stay_one_file_whichever_host_changes_them(lab, home):
    write_synced(home.root / "a", b"first")
    remote = RemoteMount(lab, [home.url]).start("freshness=1h")
    with open(remote.mnt / "a", "r+b") as file:
        # This host cannot know of the name when it writes.
        os.link(home.root / "a", home.root / "b")
        file.write(b"FIRST")
    remote.sync()
    assert [(home.root / name).read_bytes() for name in "ab"] == [b"FIRST"] * 2
    assert (home.root / "b").stat().st_nlink == 2

    remote.restart("freshness=0")
    with open(remote.mnt / "a", "rb") as file:
        os.link(home.root / "a", home.root / "c")
        assert (remote.mnt / "c").stat().st_nlink == 3
        (remote.mnt / "a").unlink()
        remote.sync()
        assert file.read() == b"FIRST"
    with open(remote.mnt / "b", "ab") as file:
        # This name becomes another file meanwhile.
        home.s3().put_object(Bucket=BUCKET, Key="c", Body=b"other")
        file.write(b"!")
    remote.sync()
    for root in (home.root, remote.mnt):
        assert [(root / name).read_bytes() for name in "bc"] == [b"FIRST!", b"other"]
        (kept,) = root.glob("c.conflict-*")
        assert kept.samefile(root / "b") and kept.stat().st_nlink == 2


def test_a_directory_moves_in_one_step_for_everyone(lab, home):
    remote = RemoteMount(lab, [home.url]).start()
    (remote.mnt / "old/below").mkdir(parents=True)
    names = {f"below/{number}" for number in range(900)}
    for name in names:
        (remote.mnt / "old" / name).write_text(name)
    remote.sync()
    s3, seen, is_done = home.s3(), [], threading.Event()

    def count(prefix):
        return s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["KeyCount"]

    def watch():
        while not is_done.is_set():
            seen.append((count("new/"), count("old/")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with open(remote.mnt / "old/below/7", "r+b", buffering=0) as file:
            before = remote.requests()
            (remote.mnt / "old").rename(remote.mnt / "new")
            file.write(b"B")
            remote.sync()
            assert remote.requests() - before < 20
            assert file.read() == b"elow/7"
    finally:
        is_done.set()
        watcher.join()
    whole = len(names) + 2
    # Once anything has the new name, nothing has the old one.
    assert seen and set(seen) <= {(0, whole), (0, 0), (whole, 0)}
    assert os.listdir(home.root) == ["new"]
    assert (home.root / "new/below/7").read_text() == "Below/7"


@pytest.mark.parametrize("is_made", [False, True])
def test_a_move_in_doubt_at_a_crash_loses_no_change_below_it(lab, home, is_made):
    (home.root / "old").mkdir()
    data = bytearray(random_bytes(2 * MIB))
    (home.root / "old/file").write_bytes(data)
    with Proxy(home) as proxy:
        remote = RemoteMount(lab, [proxy.url]).start()
        is_asked = threading.Event()

        def breaks(_, target, *__):
            return "xlfs-move" in target and not is_asked.set()

        setattr(proxy, "loses_reply" if is_made else "intercepts", breaks)
        with open(remote.mnt / "old/file", "r+b") as file:
            (remote.mnt / "old").rename(remote.mnt / "new")
            assert is_asked.wait(30)
            data[:5] = b"patch"
            file.write(data[:5])
        remote.kill()
        assert os.listdir(home.root) == ["new" if is_made else "old"]
        proxy.loses_reply = proxy.intercepts = lambda *_: False
        assert (remote.start().mnt / "new/file").read_bytes() == data
        assert remote.traffic()["conflicts"] == 0
        remote.stop()
    assert keys_in(home) == {"new/", "new/file"}
    assert (home.root / "new/file").read_bytes() == data


def test_a_batch_whose_answer_was_lost_is_stored_once(lab, home):
    home.s3().put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    with Proxy(home) as proxy:
        remote = RemoteMount(lab, [proxy.url]).start()
        proxy.loses_reply = lambda method, _: method == "POST" and proxy.count("POST") % 2
        write_synced(remote.mnt / "file", random_bytes(3 * MIB))
        assert remote.traffic()["conflicts"] == 0
        remote.stop()
    assert len(home.versions(home.root / "file")) == 1
    assert (home.root / "file").read_bytes() == random_bytes(3 * MIB)


@pytest.mark.root
def test_an_account_gets_no_further_than_its_policy(lab, home):
    for name in ("mine/secret", "mine/dir/secret", "mine/dir/open", "theirs/file"):
        (home.root / name).parent.mkdir(parents=True, exist_ok=True)
        (home.root / name).write_text(name)
    os.link(home.root / "theirs/file", home.root / "mine/link")
    add_user(
        lab,
        home,
        "member",
        statement("Allow", "s3:ListBucket", BUCKET),
        statement("Allow", "s3:*Object", f"{BUCKET}/mine/*"),
        statement("Deny", "s3:GetObject", f"{BUCKET}/mine/dir/secret"),
    )
    expected = snapshot(home.root)
    for number, change in enumerate(
        ["mv dir moved", "echo x >>link", "chmod u+s secret", "setfattr -n trusted.x secret"]
    ):
        remote = RemoteMount(
            lab, [f"{home.url}/{BUCKET}/mine"], f"host{number}", (), ("member", SECRET)
        )
        remote.may_fail_last_flush = True
        assert (remote.start().mnt / "link").stat().st_nlink == 1
        run("sh", "-ec", change, cwd=remote.mnt)
        assert (
            "access denied" in remote.xlfs("sync", remote.mnt, check=False).stderr
            or "needs admin" in remote.log.read_text()
        )
    found = snapshot(home.root)
    assert {
        name: it for name, it in found.items() if "mine/" in str(name) or "theirs" in str(name)
    } == {
        name: it for name, it in expected.items() if "mine/" in str(name) or "theirs" in str(name)
    }


def test_xattrs_that_came_by_plain_s3_are_still_shown(lab, home):
    with Proxy(home) as proxy:
        proxy.hides_site_calls = True
        plain = RemoteMount(lab, [proxy.url], "plain").start()
        (plain.mnt / "file").write_text("text")
        os.setxattr(plain.mnt / "file", "user.old", b"1")
        plain.stop()
    os.setxattr(home.root / "file", "user.site", b"2")
    remote = RemoteMount(lab, [home.url]).start()
    assert sorted(os.listxattr(remote.mnt / "file")) == ["user.old", "user.site"]
    os.removexattr(remote.mnt / "file", "user.site")
    remote.sync()
    assert os.listxattr(home.root / "file") == ["user.old"]

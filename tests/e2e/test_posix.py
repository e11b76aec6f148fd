"""What POSIX programs rely on beyond names and bytes, which test_model.py covers."""

import fcntl
import itertools
import mmap
import os
import socket
import stat
import struct
import sys

import pytest

from harness import assert_same_tree, errno_of, random_bytes, run, tool, wait_until

MIB = 1 << 20


def as_user_1234(*command):
    return run("setpriv", "--reuid=1234", "--regid=1234", "--clear-groups", *command, check=False)


def make_everything(root):
    """One of each kind of thing, with names and a path that S3 cannot hold."""
    root.mkdir()
    (root / "file").write_bytes(b"shared")
    os.link(root / "file", root / "link")
    os.setxattr(root / "file", "user.binary", b"\0\xff" * 1000)
    os.setxattr(root / "file", "trusted.secret", b"")
    os.utime(root / "file", ns=(1, 1234567890123456789))
    os.mkfifo(root / "fifo")
    os.mknod(root / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.mknod(root / "disk", stat.S_IFBLK | 0o600, os.makedev(259, 70000))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(root / "socket"))
    os.symlink("x" * 4000, root / "symlink")
    (root / "team").mkdir()
    os.chown(root / "team", 12, 34)
    os.chmod(root / "team", 0o3770)
    run(tool("setfacl"), "-m", "u:1234:rwx,d:u:1234:rw-", root / "team")
    (root / "team" / "inherited").write_bytes(b"")
    for name in [
        "xl.meta",
        "x__XLDIR__",
        ".. ",
        "caf\udce9",
        ".xlfs.sys",
        "n" * 255,
        "\udcff" * 255,
    ]:
        (root / name).mkdir()
        (root / name / name).write_bytes(os.fsencode(name))
    deep = root.joinpath(*["p" * 200] * 12)
    deep.mkdir(parents=True)
    (deep / "far").write_bytes(b"past 1,024 bytes")


@pytest.mark.root
def test_every_kind_of_file_survives_a_remount_and_reaches_the_peer(lab, pair):
    a, b = pair
    made = a.bucket() / "tree"
    make_everything(made)
    make_everything(lab.directory / "plain")
    inode = (made / "file").stat().st_ino
    flags = ["-HAX", "--no-times"]
    assert_same_tree(lab.directory / "plain", made, *flags)
    a.sync(peers=True)
    assert_same_tree(made, b.mnt / "bucket/tree", "-HAX")
    a.restart()
    b.restart()
    for site in pair:
        tree = site.mnt / "bucket/tree"
        assert_same_tree(lab.directory / "plain", tree, *flags)
        status = (tree / "link").stat()
        assert (status.st_ino, status.st_nlink) == (inode, 2)
        assert (status.st_atime_ns, status.st_mtime_ns) == (1, 1234567890123456789)


def test_a_change_through_one_hard_link_shows_through_the_others_on_the_peer(pair):
    a, b = pair
    here, there = a.bucket(), b.mnt / "bucket"
    (here / "one").write_bytes(b"old")
    for name in ["two", "three"]:
        os.link(here / "one", here / name)
    a.sync(peers=True)
    assert (there / "two").stat().st_nlink == 3
    (here / "one").write_bytes(b"new")
    (here / "three").unlink()
    a.sync(peers=True)
    assert [(there / name).read_bytes() for name in ["one", "two"]] == [b"new", b"new"]
    assert (there / "two").stat().st_nlink == 2
    assert sorted(os.listdir(there)) == ["one", "two"]


def test_a_put_detaches_one_name_of_a_hard_link(site):
    bucket = site.bucket()
    (bucket / "one").write_bytes(b"linked")
    os.link(bucket / "one", bucket / "two")
    site.s3().put_object(Bucket="bucket", Key="two", Body=b"put")
    for _ in range(2):
        assert ((bucket / "one").read_bytes(), (bucket / "two").read_bytes()) == (b"linked", b"put")
        assert (bucket / "one").stat().st_nlink == 1
        assert (bucket / "one").stat().st_ino != (bucket / "two").stat().st_ino
        site.restart()


@pytest.mark.root
def test_acls_and_setgid_govern_other_users(lab):
    team = lab.site(options=["allow_other"]).start().bucket() / "team"
    team.mkdir(0o700)
    assert as_user_1234("touch", team / "file").returncode != 0
    os.chown(team, 0, 55)
    team.chmod(0o2700)
    run(tool("setfacl"), "-m", "u:1234:rwx,d:g::rw-", team)
    assert as_user_1234("mkdir", team / "sub").returncode == 0
    made = (team / "sub").stat()
    assert (made.st_uid, made.st_gid, stat.S_IMODE(made.st_mode)) == (1234, 55, 0o2760)
    team.chmod(0o2700)
    assert "mask::---" in run(tool("getfacl"), team).stdout
    assert as_user_1234("touch", team / "file").returncode != 0


def modes_after_changes(root):
    """What is left of setuid and setgid after each way to change a file, by each kind of caller."""
    changes = {
        "write": "os.write(fd, b'x')",
        "direct write": "os.write(os.open(path, os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, 4096))",
        "truncate": "os.ftruncate(fd, 1)",
        "open to truncate": "os.open(path, os.O_WRONLY | os.O_TRUNC)",
        "allocate": "os.posix_fallocate(fd, 0, 4096)",
        "copy": "os.copy_file_range(fd, fd, 1, 0, 100)",
        "chown": "os.chown(path, 1234, -1)",
        "touch": "os.utime(path)",
    }
    root.mkdir()
    modes = {}
    for caller, group in (("root", 1234), ("member", 1234), ("stranger", 4321)):
        script = ["import mmap, os"]
        paths = {}
        for mode, (name, change) in itertools.product((0o6777, 0o6767), changes.items()):
            path = paths[caller, oct(mode), name] = root / f"{caller} {mode:o} {name}"
            path.write_bytes(b"program")
            os.chown(path, 1234, group)
            path.chmod(mode)
            script += [f"path = '{path}'", "fd = os.open(path, os.O_RDWR)", change]
        command = ("/usr/bin/python3", "-c", "\n".join(script))
        result = run(*command) if caller == "root" else as_user_1234(*command)
        assert result.returncode == 0, result.stderr
        modes |= {case: oct(stat.S_IMODE(path.stat().st_mode)) for case, path in paths.items()}
    return modes


@pytest.mark.root
def test_changes_clear_setuid_and_setgid_as_on_the_disk(lab):
    site = lab.site().start("allow_other")
    expected = modes_after_changes(site.mnt.parent / "plain")
    assert modes_after_changes(site.bucket() / "changed") == expected
    assert expected["member", "0o6777", "write"] == "0o777"

    program = site.mnt / "bucket/program"
    program.touch()
    program.chmod(0o4755)
    result = as_user_1234("/usr/bin/python3", "-c", f"import os; os.chown('{program}', -1, -1)")
    assert "PermissionError" in result.stderr
    assert stat.S_IMODE(program.stat().st_mode) == 0o4755


@pytest.mark.root
def test_a_write_removes_a_capability_that_was_set_after_earlier_writes(site):
    path = site.bucket() / "program"
    with path.open("wb", buffering=0) as file:
        file.write(b"first")
        os.setxattr(path, "security.capability", struct.pack("<5I", 0x2000000, 1 << 13, 0, 0, 0))
        file.write(b"second")
    assert os.listxattr(path) == []


def test_an_unlinked_file_lives_until_it_is_closed(site):
    bucket = site.bucket()
    old = random_bytes(3 * MIB)
    (bucket / "file").write_bytes(old)
    site.restart()
    with open(bucket / "file", "r+b", buffering=0) as file:
        (bucket / "file").unlink()
        site.sync()
        assert os.listdir(bucket) == []
        assert os.fstat(file.fileno()).st_nlink == 0
        # More than the overlay holds, in an order that cannot be streamed.
        for block in reversed(range(3, 90)):
            os.pwrite(file.fileno(), bytes([block]) * MIB, block * MIB)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert file.readall() == old + b"".join(bytes([block]) * MIB for block in range(3, 90))


def test_shared_mappings_and_direct_and_synchronous_writes_survive_kill(site):
    bucket = site.bucket()
    with open(bucket / "mapped", "w+b") as file:
        file.truncate(2 * MIB)
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[MIB : MIB + 6] = b"mapped"
            mapping.flush()
    descriptors = []
    with mmap.mmap(-1, 8192) as aligned:
        aligned.write(b"d" * 8192)
        for name, flags in [("direct", os.O_DIRECT | os.O_DSYNC), ("sync", os.O_SYNC)]:
            descriptors.append(os.open(bucket / name, os.O_WRONLY | os.O_CREAT | flags))
            os.write(descriptors[-1], aligned)
    site.kill()
    for descriptor in descriptors:
        assert errno_of(os.close, descriptor) == "ENOTCONN"
    site.start()
    assert (bucket / "mapped").read_bytes() == bytes(MIB) + b"mapped" + bytes(MIB - 6)
    assert (bucket / "direct").read_bytes() == (bucket / "sync").read_bytes() == b"d" * 8192


def test_locks_exclude(site):
    path = site.bucket() / "file"
    whole_file = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    with open(path, "w") as first, open(path, "w") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        assert errno_of(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB) == "EAGAIN"
        fcntl.fcntl(first, fcntl.F_OFD_SETLK, whole_file)
        assert errno_of(fcntl.fcntl, second, fcntl.F_OFD_SETLK, whole_file) == "EAGAIN"
    with open(path, "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        other = f"import fcntl; fcntl.lockf(open('{path}', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert "BlockingIOError" in run(sys.executable, "-c", other, check=False).stderr


def test_holes_take_no_space_and_are_found_on_both_sites(pair):
    a, b = pair
    with open(a.bucket() / "sparse", "wb") as file:
        file.seek(160 * MIB)
        file.write(b"x" * 16 * MIB)
        file.truncate(2048 * MIB)
    a.sync(peers=True)
    a.restart()
    for site in pair:
        with open(site.mnt / "bucket/sparse", "rb") as file:
            assert os.fstat(file.fileno()).st_blocks * 512 == 16 * MIB
            assert os.lseek(file.fileno(), 0, os.SEEK_DATA) == 160 * MIB
            assert os.lseek(file.fileno(), 160 * MIB, os.SEEK_HOLE) == 176 * MIB
            assert errno_of(os.lseek, file.fileno(), 176 * MIB, os.SEEK_DATA) == "ENXIO"
            assert os.pread(file.fileno(), 4, 176 * MIB - 2) == b"xx\0\0"


def test_a_listing_stays_right_while_the_directory_changes(site):
    bucket = site.bucket()
    stable = {f"stable-{number:04}" for number in range(1500)}
    for name in stable | {f"going-{number:04}" for number in range(300)}:
        (bucket / name).touch()
    site.sync()
    seen = []
    with os.scandir(bucket) as entries:
        for number, entry in enumerate(entries):
            seen.append(entry.name)
            if number < 300:
                (bucket / f"going-{number:04}").rename(bucket / f"z-{number}")
            if number == 700:
                site.sync()
    assert len(seen) == len(set(seen))
    assert stable <= set(seen)


def test_a_database_leaves_one_checkpoint_and_the_version_from_before_it_opened(lab):
    site = lab.site().start()
    path = site.bucket() / "database"
    lab.mc("version", "enable", "a/bucket")
    path.write_bytes(b"before")
    site.sync()
    with open(path, "r+b", buffering=0) as file:
        for _ in range(5):
            file.write(b"more bytes")
            site.sync()
    assert [version["size_bytes"] for version in site.versions(path)] == [50, 6]


def test_s3_and_the_mount_see_each_other_at_once(site):
    bucket, s3 = site.bucket(), site.s3()
    assert not (bucket / "new/file").exists()
    s3.put_object(Bucket="bucket", Key="new/file", Body=b"one")
    inode = (bucket / "new/file").stat().st_ino
    with open(bucket / "new/file", "rb") as old:
        s3.put_object(Bucket="bucket", Key="new/file", Body=b"second")
        assert (bucket / "new/file").read_bytes() == b"second"
        assert (bucket / "new/file").stat().st_ino == inode
        assert old.read() == b"one"
    (bucket / "new").rename(bucket / "moved")
    assert s3.get_object(Bucket="bucket", Key="moved/file")["Body"].read() == b"second"
    assert "Contents" not in s3.list_objects_v2(Bucket="bucket", Prefix="new/")
    s3.delete_object(Bucket="bucket", Key="moved/file")
    s3.delete_object(Bucket="bucket", Key="moved/")
    assert not (bucket / "moved").exists()


@pytest.mark.parametrize("options", [[], ["history=1d"]], ids=["unversioned", "versioned"])
def test_a_write_through_a_replaced_file_loses_neither_side(lab, options):
    site = lab.site(options=options).start()
    path = site.bucket() / "file"
    path.write_bytes(b"original")
    with open(path, "r+b", buffering=0) as file:
        site.s3().put_object(Bucket="bucket", Key="file", Body=b"from S3")
        file.write(b"ORIG")
    site.kill()
    site.start()
    if options:
        assert path.read_bytes() == b"ORIGinal"
        assert [version["size_bytes"] for version in site.versions(path)] == [8, 7, 8]
    else:
        assert path.read_bytes() == b"from S3"
        assert [it.read_bytes() for it in path.parent.glob("file.conflict-*")] == [b"ORIGinal"]


def test_a_key_that_is_also_a_directory_is_reachable(site):
    bucket, s3 = site.bucket(), site.s3()
    s3.put_object(Bucket="bucket", Key="a", Body=b"file")
    assert (bucket / "a").read_bytes() == b"file"
    s3.put_object(Bucket="bucket", Key="a/b", Body=b"below")
    assert sorted(os.listdir(bucket)) == ["a", "a%xlfs%file"]
    assert (bucket / "a/b").read_bytes() == b"below"
    (bucket / "a").rename(bucket / "c")
    (bucket / "a").write_bytes(b"another")
    site.restart()
    assert (bucket / "a%xlfs%file").read_bytes() == b"file"
    assert (bucket / "a").read_bytes() == b"another"


def test_the_root_holds_only_buckets(site):
    assert errno_of((site.mnt / "file").touch) == "EPERM"
    assert errno_of((site.mnt / "Not_A_Bucket").mkdir) == "EINVAL"
    one, two = site.bucket("one"), site.bucket("two")
    (one / "file").touch()
    assert errno_of(os.rename, one / "file", two / "file") == "EXDEV"
    assert errno_of(os.link, one / "file", two / "file") == "EXDEV"
    assert errno_of(os.truncate, one / "file", 6 << 40) == "EFBIG"
    assert errno_of(one.rmdir) == "ENOTEMPTY"
    (one / "file").unlink()
    one.rmdir()
    site.restart()
    assert os.listdir(site.mnt) == ["two"]


def test_a_closed_file_settles_unasked(site):
    (site.bucket() / "file").write_bytes(b"x")
    wait_until(lambda: all((drive / "bucket/file/xl.meta").exists() for drive in site.drives))

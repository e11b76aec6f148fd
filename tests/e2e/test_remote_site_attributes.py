"""What a site's own mount keeps out of S3's sight, when plain S3 changes the file.

A mount of a URL speaks plain S3 to a site that is in a group with MinIO sites.
"""

import os
import stat

import pytest

from harness import random_bytes, run, tool, wait_until, write_synced
from identities import SECRET, add_user, statement
from remote_mounts import BUCKET, Proxy, RemoteMount
from s3_wire import MIB, Wire

CONTINUES = "x-xlfs-continues"


@pytest.fixture
def home(lab):
    """A site with its own mount and one bucket."""
    site = lab.site().start()
    (site.mnt / BUCKET).mkdir()
    return site


@pytest.fixture
def proxy(lab, home):
    with Proxy(home) as proxy:
        proxy.hides_site_calls = True
        yield proxy
        lab.stop_mounts()


def mark(path, tag):
    """Gives it an xattr and an ACL that no other file has."""
    os.setxattr(path, "user.tag", str(tag).encode())
    default = f",d:u:{tag}:rw" if path.is_dir() else ""
    run(tool("setfacl"), "-m", f"u:{tag}:rw{default}", path)
    return marks(path)


def marks(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_files_keep_them_through_a_remote_write_or_rename(lab, home, proxy):
    root = home.mnt / BUCKET
    sizes = {"small": 10, "large": 17 * MIB, "moved é?%": 10, "moved-large": MIB, "both": 10}
    before = {}
    for tag, (name, size) in enumerate((sizes | {"target": 1, "removed": 1}).items(), 1000):
        (root / name).write_bytes(random_bytes(size))
        before[name] = mark(root / name, tag)
    remote = RemoteMount(lab, [proxy.url]).start()

    for name in ("small", "large", "both"):
        with open(remote.mnt / name, "ab") as file:
            file.write(b"more")
    moves = {"moved é?%": "target", "moved-large": "elsewhere", "both": "both.1"}
    for old, new in moves.items():
        (remote.mnt / old).rename(remote.mnt / new)
    (remote.mnt / "removed").unlink()
    for name in ("removed", "both"):
        (remote.mnt / name).write_bytes(b"another file")
    remote.sync()

    assert (root / "large").stat().st_size == 17 * MIB + 4
    for name in sizes:
        assert marks(root / moves.get(name, name)) == before[name], name
    assert marks(root / "removed") == marks(root / "both") == {}
    assert marks(remote.mnt / "small") == {}


def test_directories_keep_them_through_a_remote_create_or_rename(lab, home, proxy):
    root = home.mnt / BUCKET
    names = ["team", "full", "full/below", "today", "yesterday", *(f"empty{n}" for n in range(20))]
    for name in names:
        (root / name).mkdir()
    before = {name: mark(root / name, tag) for tag, name in enumerate([*names, "."], 1000)}
    remote = RemoteMount(lab, [proxy.url]).start()

    (remote.mnt / "team/new").write_bytes(b"new")
    moves = {"full": "moved", "yesterday": "older", "today": "yesterday"}
    moves |= {name: f"was-{name}" for name in names if name.startswith("empty")}
    for old, new in moves.items():
        (remote.mnt / old).rename(remote.mnt / new)
    (remote.mnt / "today").mkdir()
    remote.sync()

    moves["full/below"] = "moved/below"
    for name, expected in before.items():
        assert marks(root / moves.get(name, name)) == expected, name
    assert marks(root / "today") == {}


@pytest.mark.parametrize("refusal", [403, 503])
def test_directories_end_with_their_own_when_writes_are_refused_at_first(lab, home, proxy, refusal):
    root = home.mnt / BUCKET
    names = ["old", "mover", "target", "remade"]
    for name in names:
        (root / name).mkdir()
    before = {name: mark(root / name, tag) for tag, name in enumerate(names, 1000)}
    remote = RemoteMount(lab, [proxy.url]).start()
    proxy.refusal = refusal
    proxy.refuses = lambda method, _: method == "PUT"
    (remote.mnt / "old").rename(remote.mnt / "new")
    (remote.mnt / "mover").rename(remote.mnt / "target")
    (remote.mnt / "remade").rmdir()
    (remote.mnt / "remade").mkdir()
    wait_until(lambda: proxy.count("PUT", "/new/$") > 1, "a second try")
    proxy.refuses = lambda *_: False
    remote.sync()
    found = {name: marks(root / name) for name in os.listdir(root)}
    assert found == {"new": before["old"], "target": before["mover"], "remade": {}}


def test_a_directory_keeps_them_when_a_remote_host_makes_it_too(lab, home, proxy):
    root = home.mnt / BUCKET
    remote = RemoteMount(lab, [proxy.url]).start("freshness=1h")
    assert os.listdir(remote.mnt) == []
    (root / "both").mkdir()
    before = mark(root / "both", 1234)
    (remote.mnt / "both").mkdir()
    # With another mode, the ACL would rightly change.
    (remote.mnt / "both").chmod((root / "both").stat().st_mode)
    remote.sync()
    assert marks(root / "both") == before


def test_directories_that_swap_names_never_get_each_others(lab, home, proxy):
    root = home.mnt / BUCKET
    for name in "ab":
        (root / name).mkdir()
    before = {name: mark(root / name, tag) for tag, name in enumerate("ab", 1000)}
    remote = RemoteMount(lab, [proxy.url]).start()
    for old, new in ("at", "ba", "tb"):
        (remote.mnt / old).rename(remote.mnt / new)
    remote.sync()
    assert marks(root / "a") in (before["b"], {})
    assert marks(root / "b") in (before["a"], {})


@pytest.mark.root
def test_devices_and_long_names_move_with_their_directory(lab, home, proxy):
    root = home.mnt / BUCKET
    (root / "old").mkdir()
    os.mknod(root / "old/null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    names = ["n" * 255, "\udcff" * 255]
    (root / "old" / names[0]).mkdir()
    (root / "old" / names[1]).write_bytes(b"named by a hash")
    remote = RemoteMount(lab, [proxy.url]).start()
    (remote.mnt / "old").rename(remote.mnt / "new")
    remote.sync()
    assert set(os.listdir(root / "new")) == {"null", *names}
    assert (root / "new/null").stat().st_rdev == os.makedev(1, 3)


def test_a_remote_chmod_narrows_the_acl(lab, home, proxy):
    file = home.mnt / BUCKET / "file"
    write_synced(file, b"text")
    mark(file, 1234)
    remote = RemoteMount(lab, [proxy.url]).start()
    (remote.mnt / "file").chmod(0o640)
    remote.sync()
    acl = run(tool("getfacl"), "-cnE", file).stdout.split()
    assert acl == ["user::rw-", "user:1234:rw-", "group::r--", "mask::r--", "other::---"]


def test_a_remote_chmod_of_the_owners_rights_leaves_the_rest_of_the_acl(lab, home, proxy):
    file = home.mnt / BUCKET / "file"
    write_synced(file, b"text")
    file.chmod(0o600)
    mark(file, 1234)
    remote = RemoteMount(lab, [proxy.url]).start()
    run("chmod", "u+x", remote.mnt / "file")
    remote.sync()
    acl = run(tool("getfacl"), "-cnE", file).stdout.split()
    assert acl == ["user::rwx", "user:1234:rw-", "group::---", "mask::rw-", "other::---"]


def test_an_acl_gives_the_mode_that_an_s3_client_dropped(home):
    file = home.mnt / BUCKET / "file"
    write_synced(file, b"text")
    file.chmod(0o600)
    before = mark(file, 1234)
    source = f"{BUCKET}/file"
    home.s3().copy_object(Bucket=BUCKET, Key="file", CopySource=source, MetadataDirective="REPLACE")
    assert (stat.S_IMODE(file.stat().st_mode), marks(file)) == (0o660, before)


def test_only_who_may_read_an_object_may_continue_it(lab, home):
    root = home.mnt / BUCKET
    (root / "private").write_bytes(b"")
    before = mark(root / "private", 1234)
    add_user(lab, home, "writer", statement("Allow", "s3:PutObject", f"{BUCKET}/*"))

    def put(wire, key, continued):
        return wire("PUT", f"/{BUCKET}/{key}", headers={CONTINUES: continued}).code

    writer = Wire(home.port, "writer", SECRET)
    assert put(writer, "copy", "private") == "AccessDenied"
    assert put(writer, "private", "private") is None
    assert marks(root / "private") == before
    assert put(Wire(home.port), "copy", "%zz") == "InvalidArgument"
    assert put(Wire(home.port), "copy", "absent") is None
    assert marks(root / "copy") == {}
    removal = Wire(home.port)("DELETE", f"/{BUCKET}/copy", headers={CONTINUES: "private"})
    assert removal.code == "NotImplemented"

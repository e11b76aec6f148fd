"""Several hosts on one remote store."""

import json
import os

import pytest

from harness import random_bytes, wait_until, write_synced
from remote_mounts import BUCKET, Proxy, RemoteMount

MIB = 1 << 20


@pytest.fixture(params=["site", "minio", "plain"])
def hosts(lab, request):
    """Two mounts that learn nothing of each other until they must."""
    server = lab.site(mount=False) if request.param == "site" else lab.minio()
    server.start()
    if request.param == "plain":
        # A store that ignores conditions takes changes only where it keeps versions.
        s3 = server.s3()
        s3.create_bucket(Bucket=BUCKET)
        s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    with Proxy(server) as proxy:
        proxy.is_plain = True
        url = proxy.url if request.param == "plain" else server.url
        mounts = [RemoteMount(lab, [url], name).start("freshness=1h") for name in ("one", "two")]
        yield mounts
        for mount in mounts:
            mount.stop()


def test_of_two_writers_the_loser_is_kept_and_reported(hosts):
    one, two = hosts
    sizes = {"small": 10, "large": 17 * MIB}
    for name in [*sizes, "target", "doomed"]:
        write_synced(one.mnt / name, b"first")
    write_synced(one.mnt / "source", random_bytes(MIB))
    one.sync()
    two.restart("freshness=1h")
    os.listdir(two.mnt)

    # An open sees the other host's change, so these are opened before it.
    for name, size in (sizes | {"created": 10}).items():
        with open(two.mnt / name, "wb") as loser:
            write_synced(one.mnt / name, b"winner")
            loser.write(random_bytes(size))
    for name in ("target", "doomed"):
        write_synced(one.mnt / name, b"winner")
    (two.mnt / "source").rename(two.mnt / "target")
    (two.mnt / "doomed").unlink()
    two.sync()

    one.restart()
    conflicts = json.loads(two.xlfs("conflicts", two.mnt, "--json").stdout)["conflicts"]
    copies = {it["key"]: it["copy"] and os.path.basename(it["copy"]) for it in conflicts}
    assert copies.pop("doomed") is None
    assert (one.mnt / "doomed").read_bytes() == b"winner"
    for name, size in (sizes | {"created": 10, "target": MIB}).items():
        assert (one.mnt / name).read_bytes() == (two.mnt / name).read_bytes() == b"winner"
        assert (one.mnt / copies[name]).read_bytes() == random_bytes(size)
    assert copies["small"] in two.xlfs("conflicts", two.mnt).stdout
    assert copies["small"] in two.log.read_text()
    assert "conflict" in two.status()["warnings"][0]


def test_an_open_sees_what_another_host_stored_and_a_listing_does_in_time(lab):
    site = lab.site(mount=False).start()
    writer = RemoteMount(lab, [site.url], "writer").start()
    write_synced(writer.mnt / "file", b"old")
    write_synced(writer.mnt / "gone", b"old")
    slow = RemoteMount(lab, [site.url], "slow").start("freshness=1h")
    quick = RemoteMount(lab, [site.url], "quick").start("freshness=600ms")
    strict = RemoteMount(lab, [site.url], "strict").start("freshness=0")
    for reader in (slow, quick, strict):
        assert (reader.mnt / "file").read_bytes() == (reader.mnt / "gone").read_bytes() == b"old"
        assert not (reader.mnt / "added").exists()

    write_synced(writer.mnt / "file", b"new")
    write_synced(writer.mnt / "added", b"added")
    (writer.mnt / "gone").unlink()
    writer.sync()
    assert (slow.mnt / "file").read_bytes() == b"new"
    with pytest.raises(FileNotFoundError):
        (slow.mnt / "gone").read_bytes()
    assert os.listdir(strict.mnt) == ["added", "file"]
    assert (strict.mnt / "added").exists()
    wait_until(lambda: os.listdir(quick.mnt) == ["added", "file"], "the listing")
    wait_until((quick.mnt / "added").exists, "the new file")


@pytest.mark.parametrize("versioned", [False, True])
def test_a_reader_never_gets_the_bytes_of_two_versions(lab, versioned):
    site = lab.site(mount=False).start()
    s3 = site.s3()
    s3.create_bucket(Bucket=BUCKET)
    if versioned:
        s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    old = random_bytes(12 * MIB)
    s3.put_object(Bucket=BUCKET, Key="file", Body=old)
    mount = RemoteMount(lab, [site.url]).start()
    with open(mount.mnt / "file", "rb", buffering=0) as file:
        s3.put_object(Bucket=BUCKET, Key="file", Body=bytes(12 * MIB))
        if versioned:
            assert file.readall() == old
        else:
            with pytest.raises(OSError, match="Stale|Input/output"):
                os.pread(file.fileno(), 4096, 11 * MIB)

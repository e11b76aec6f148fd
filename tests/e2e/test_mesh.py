"""Sites that are cut off, killed and wrongly clocked still end up the same."""

import contextlib
import errno
import hashlib
import os
import random

import pytest

from harness import random_bytes, snapshot, wait_until, write_synced
from relay import Fault

SEEDS = [int(seed) for seed in os.environ.get("XLFS_TEST_SEEDS", "1").split()]
MIB = 1 << 20


def history(site):
    """Maps each key to its versions, newest first."""
    found = {}
    for page in site.s3().get_paginator("list_object_versions").paginate(Bucket="bkt"):
        for version in page.get("Versions", []) + page.get("DeleteMarkers", []):
            entry = (version["LastModified"], version["VersionId"], version["IsLatest"])
            found.setdefault(version["Key"], []).append((*entry, version.get("ETag")))
    return {key: sorted(versions, reverse=True) for key, versions in found.items()}


def converge(sites):
    """The history that all the sites showed at one look. Old checkpoints may still go after it."""
    seen = {}

    def differences():
        entries = {
            name: {(key, *one) for key, versions in keys.items() for one in versions}
            for name, keys in seen.items()
        }
        common = set.intersection(*entries.values())
        return {name: own - common for name, own in entries.items() if own - common}

    def agree():
        for site in sites:
            site.sync(peers=True)
        seen.update({site.name: history(site) for site in sites})
        return not differences()

    # Old checkpoints and passed-on removals may follow a sync.
    with contextlib.suppress(AssertionError):
        wait_until(agree)
    assert seen and differences() == {}
    return seen[sites[0].name]


class Workload:
    """Random writes, of which it remembers the acknowledged ones."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.acknowledged = set()
        self.versions = []
        self.clients = {}

    def step(self, site):
        s3 = self.clients.get(site.process.pid) or site.s3()
        self.clients[site.process.pid] = s3
        key = f"{self.random.choice(['', 'dir/', 'dir/sub/'])}{self.random.randrange(4)}"
        data = self.random.randbytes(self.random.choice([16, 300, 40_000, 40_000, 2 * MIB]))
        actions = [self.put, self.put, self.save, self.save, self.add, self.remove, self.tag]
        actions.append(self.purge)
        self.random.choice(actions)(site.mnt / "bkt", s3, key, data)

    def put(self, _, s3, key, data):
        version = s3.put_object(Bucket="bkt", Key=key, Body=data)["VersionId"]
        self.versions.append((key, version, hashlib.md5(data).hexdigest()))

    def purge(self, _, s3, __, ___):
        if self.versions:
            key, version, _ = self.versions.pop()
            s3.delete_object(Bucket="bkt", Key=key, VersionId=version)

    def save(self, root, s3, key, data):
        """As an editor does. Reading it over S3 makes it a version of its own."""
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        temporary = root / f"{key}.{self.random.getrandbits(32)}"
        write_synced(temporary, data)
        temporary.rename(root / key)
        s3.list_object_versions(Bucket="bkt", Prefix=key)
        self.acknowledged.add(hashlib.md5(data).hexdigest())

    def add(self, root, _, __, data):
        """Only the journal has it when the call returns."""
        write_synced(root / f"new-{self.random.getrandbits(32)}", data)
        self.acknowledged.add(hashlib.md5(data).hexdigest())

    def remove(self, root, s3, key, _):
        if self.random.random() < 0.5:
            s3.delete_object(Bucket="bkt", Key=key)
        else:
            (root / key).unlink(missing_ok=True)

    def tag(self, _, s3, __, data):
        if not self.versions:
            return
        key, version, _ = self.random.choice(self.versions[-3:])
        tags = {"TagSet": [{"Key": "k", "Value": data[:4].hex()}]}
        try:
            s3.put_object_tagging(Bucket="bkt", Key=key, VersionId=version, Tagging=tags)
        except s3.exceptions.ClientError as error:
            assert error.response["Error"]["Code"] in ("NoSuchVersion", "NoSuchKey")


@pytest.mark.time_limit(300)
@pytest.mark.parametrize("seed", SEEDS)
def test_three_sites_converge_and_lose_no_acknowledged_write(lab, seed):
    a, b, c = sites = [lab.site(name, drives=2) for name in "abc"]
    b.skew_clock(+240)
    c.skew_clock(-180)
    relays = [lab.relay(site.start()) for site in sites]
    a.add_peer(b)
    a.add_peer(c)
    a.bucket("bkt")
    a.sync(peers=True)

    work = Workload(seed)
    for _ in range(16):
        for _ in range(12):
            work.step(work.random.choice(sites))
        if work.random.random() < 0.4:
            victim = work.random.choice(sites)
            victim.kill()
            victim.start()
        faults = [Fault.NONE, Fault.NONE, Fault.CUT, Fault.BUSY, Fault.RESET, Fault.HANG]
        work.random.choice(relays).set(work.random.choice(faults))
    for relay in relays:
        relay.set(Fault.NONE)

    keys = converge(sites)
    held = set()
    s3 = c.s3()
    for key, versions in keys.items():
        for _, version, _, etag in versions:
            if etag:
                body = s3.get_object(Bucket="bkt", Key=key, VersionId=version)["Body"].read()
                held.add(hashlib.md5(body).hexdigest())
    assert work.acknowledged | {digest for _, _, digest in work.versions} <= held
    assert snapshot(a.mnt / "bkt") == snapshot(b.mnt / "bkt") == snapshot(c.mnt / "bkt")
    clients = [site.s3() for site in sites]
    for key, version, _ in work.versions:
        tags = [s3.get_object_tagging(Bucket="bkt", Key=key, VersionId=version) for s3 in clients]
        assert tags[0]["TagSet"] == tags[1]["TagSet"] == tags[2]["TagSet"]

    # Seven minutes behind, c still beats what it has seen of b.
    (b.mnt / "bkt/last").write_text("earlier")
    b.sync(peers=True)
    (c.mnt / "bkt/last").write_text("later")
    c.sync(peers=True)
    assert [(site.mnt / "bkt/last").read_text() for site in sites] == ["later"] * 3
    assert a.peer(b)["skew_seconds"] == pytest.approx(240, abs=5)
    assert a.peer(c)["skew_seconds"] == pytest.approx(-180, abs=5)
    assert any("clock" in warning for warning in a.status()["warnings"])


@pytest.mark.parametrize("fault", [Fault.HANG, Fault.BUSY, Fault.RESET])
def test_a_sick_peer_holds_up_no_write_and_no_other_peer(lab, fault):
    a, b, c = (lab.site(name, drives=1, mount=name == "a").start() for name in "abc")
    relay = lab.relay(b)
    a.add_peer(b)
    a.add_peer(c)
    bucket = a.bucket("bkt")
    a.sync(peers=True)

    relay.set(fault)
    contents = {f"k{size}": random_bytes(size) for size in (10, 500_000, 3 * MIB)}
    for key, data in contents.items():
        write_synced(bucket / key, data)
        a.s3().put_object(Bucket="bkt", Key=f"s3-{key}", Body=data)
    a.sync()
    wait_until(lambda: a.peer(c)["caught_up"], "the healthy peer to have everything")
    assert history(c) == history(a)
    assert not a.peer(b)["caught_up"]
    assert a.s3().head_object(Bucket="bkt", Key="k500000")["ReplicationStatus"] != "COMPLETED"
    assert os.getxattr(bucket / "k500000", "user.xlfs.replication") != b"COMPLETED"

    relay.set(Fault.NONE)
    a.sync(peers=True)
    assert os.getxattr(bucket / "k500000", "user.xlfs.replication") == b"COMPLETED"
    for key, data in contents.items():
        assert b.s3().get_object(Bucket="bkt", Key=key)["Body"].read() == data


def test_sync_and_strict_peers_mix_in_one_mesh(lab):
    a, b, c = (lab.site(name, drives=1, mount=name == "a").start() for name in "abc")
    a.add_peer(b, "--mode", "sync")
    a.add_peer(c, "--mode", "strict")
    bucket = a.bucket("bkt")
    a.sync(peers=True)
    s3 = a.s3()

    def put(key):
        s3.put_object(Bucket="bkt", Key=key, Body=b"x")
        return s3.head_object(Bucket="bkt", Key=key)["ReplicationStatus"]

    for number in range(10):
        assert put(f"k{number}") == "COMPLETED"
    write_synced(bucket / "file", b"x")
    assert "file" in history(b) and "file" in history(c)

    b.kill()
    assert put("without-b") == "PENDING"
    assert "without-b" in history(c)

    c.kill()
    with pytest.raises(s3.exceptions.ClientError, match="not confirmed") as refused:
        put("unconfirmed")
    assert refused.value.response["ResponseMetadata"]["HTTPStatusCode"] == 503
    with pytest.raises(OSError) as failed:
        write_synced(bucket / "unconfirmed-file", b"kept")
    assert failed.value.errno == errno.EIO
    assert (bucket / "unconfirmed-file").read_bytes() == b"kept"

    c.start()
    b.start()
    assert {"unconfirmed", "unconfirmed-file"} <= converge([a, b, c]).keys()

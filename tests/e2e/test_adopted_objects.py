"""What real MinIO has compressed, or encrypted as SSE-KMS, on drives that xlfs takes over."""

import hashlib
import json
import shutil

import pytest

from adopted_objects import (
    COMPRESSING,
    MIB,
    WORDS,
    Objects,
    context,
    is_same,
    make_versioned,
    part_inodes,
    prose,
)
from disks import flip_a_byte
from harness import random_bytes, wait_until
from master_keys import master_key
from remote_mounts import RemoteMount
from vaults import Vault

KEYED = {"MINIO_KMS_SECRET_KEY": master_key("main")}
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "main"}


def adopt(lab, minio):
    minio.stop()
    site = lab.site(drives=minio)
    site.env |= {name: value for name, value in minio.env.items() if "_KMS_" in name}
    return site.start()


def change_through_the_mount(site, objects, suffix):
    bucket = site.mnt / "bkt"
    for name in (f"parts{suffix}", f"copy{suffix}"):
        etag = site.s3().head_object(Bucket="bkt", Key=name)["ETag"]
        objects.rename(bucket, name, f"moved-{name}")
        assert site.s3().head_object(Bucket="bkt", Key=f"moved-{name}")["ETag"] == etag
        site.sync()
        assert part_inodes(site, f"moved-{name}") == part_inodes(site, name) != set()
    (bucket / f"inline{suffix}").chmod(0o600)
    site.sync()
    objects.copy(site.s3(), f"inline{suffix}", f"again{suffix}")
    objects.overwrite(bucket, f"inline{suffix}", 20000, b"changed")
    objects.overwrite(bucket, f"medium{suffix}", MIB - 3, b"changed")
    site.sync()
    # The patch takes a copy of the version below it to its new name.
    objects.rename(bucket, f"medium{suffix}", f"patched{suffix}")
    site.sync()
    assert site.status()["unfolded"]["files"] > 0


def replace_a_drive(site):
    """Leaves the site stopped."""
    site.stop()
    drive = site.drives[1]
    shards = {path: path.read_bytes() for path in (drive / "bkt").rglob("part.*")}
    for entry in drive.iterdir():
        shutil.rmtree(entry)
    site.start().xlfs("heal", site.address, "--deep")
    site.stop()
    assert shards and all(path.read_bytes() == data for path, data in shards.items())


def test_compressed_objects(lab):
    minio = lab.minio()
    minio.env |= COMPRESSING
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    objects.fill(s3, ".txt")
    objects.put(s3, "indexed.txt", prose(9 * MIB, 6))
    bucket = minio.drives[0] / "bkt"
    assert all(b"compress/s2" in meta.read_bytes() for meta in bucket.glob("*/xl.meta"))
    assert b"PartIdx" in (bucket / "indexed.txt/xl.meta").read_bytes()
    assert part_inodes(minio, "inline.txt") == set()

    site = adopt(lab, minio)
    objects.assert_served_by(site)
    objects.assert_in(site.mnt / "bkt")
    change_through_the_mount(site, objects, ".txt")
    with open(site.mnt / "bkt/indexed.txt", "ab") as file:
        file.write(b"more")
    objects.current["indexed.txt"] += b"more"
    site.sync()
    # Even an append is a patch, so that no call waits for the whole file to be written again.
    assert sum(path.stat().st_size for path in bucket.glob("indexed.txt/*/part.*")) < MIB

    peer = lab.site("b", mount=False).start()
    site.add_peer(peer)
    site.sync(peers=True)
    objects.assert_served_by(peer)
    site.xlfs("peer", "remove", site.address, "b", "--yes")
    replace_a_drive(site)
    objects.assert_served_by(minio.start())


def test_objects_that_are_encrypted_as_sse_kms_and_compressed_or_not(lab):
    minio = lab.minio()
    minio.env |= COMPRESSING | KEYED | {"MINIO_KMS_AUTO_ENCRYPTION": "on"}
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    objects.fill(s3, ".txt")
    objects.fill(s3, ".bin", **KMS, SSEKMSEncryptionContext=context({"z": "<é>", "a": '"'}))
    own = context({"bkt": "a pair that has the bucket's name"})
    objects.put(s3, "own-context", b"bytes", **KMS, SSEKMSEncryptionContext=own)
    objects.put(s3, "sse-s3.txt", prose(50000, 7), ServerSideEncryption="AES256")
    objects.put(minio.s3(), "empty", b"")
    meta = (minio.drives[0] / "bkt/parts.txt/xl.meta").read_bytes()
    assert b"compress/s2" in meta and b"Encryption-Kms-Sealed-Key" in meta and b"PartIdx" in meta
    assert b"Encryption-Context" in (minio.drives[0] / "bkt/parts.bin/xl.meta").read_bytes()

    site = adopt(lab, minio)
    objects.assert_served_by(site)
    objects.assert_in(site.mnt / "bkt")
    for suffix in (".txt", ".bin"):
        change_through_the_mount(site, objects, suffix)
    for name in ("own-context", "sse-s3.txt", "empty"):
        objects.rename(site.mnt / "bkt", name, f"moved-{name}")
    # An ETag is an MD5 unless the reply says SSE-KMS.
    moved, copied = (
        site.s3().head_object(Bucket="bkt", Key=k) for k in ("moved-copy.bin", "again.bin")
    )
    assert (moved["ServerSideEncryption"], copied["ServerSideEncryption"]) == ("aws:kms", "AES256")
    assert copied["ETag"] == f'"{hashlib.md5(objects.current["again.bin"]).hexdigest()}"'
    replace_a_drive(site)
    files = [path for drive in site.drives for path in drive.rglob("*") if path.is_file()]
    assert [path for path in files if WORDS in path.read_bytes()] == []
    objects.assert_served_by(minio.start())


def test_a_removed_version_that_a_patch_needs_is_not_served_by_minio(lab):
    minio = lab.minio(drives=1)
    minio.env |= COMPRESSING
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    objects.put(s3, "file.txt", prose(2 * MIB, 1))
    # Without versioning MinIO keeps larger objects inline, and a patch removes its base at once.
    s3.create_bucket(Bucket="flat")
    s3.put_object(Bucket="flat", Key="inline.txt", Body=prose(120_000, 2))
    site = adopt(lab, minio)
    with open(site.mnt / "flat/inline.txt", "r+b") as file:
        file.write(b"changed")
    inline = b"changed" + prose(120_000, 2)[7:]
    objects.overwrite(site.mnt / "bkt", "file.txt", 5, b"changed")
    site.sync()
    assert site.status()["unfolded"]["files"] == 2
    assert is_same(site.s3().get_object(Bucket="flat", Key="inline.txt")["Body"].read(), inline)
    ((key, version),) = objects.versions
    site.s3().delete_object(Bucket="bkt", Key=key, VersionId=version)
    patched = site.s3().head_object(Bucket="bkt", Key=key)["VersionId"]
    # Only the current version is folded at a stop.
    site.s3().put_object(Bucket="bkt", Key=key, Body=b"newer")
    found = site.restart().s3().get_object(Bucket="bkt", Key=key, VersionId=patched)
    assert is_same(found["Body"].read(), objects.current[key])
    site.stop()

    s3 = minio.start().s3()
    assert is_same(s3.get_object(Bucket="flat", Key="inline.txt")["Body"].read(), inline)
    _, _, support = s3.list_object_versions(Bucket="bkt")["Versions"]
    with pytest.raises(Exception, match="GetObject"):
        s3.get_object(Bucket="bkt", Key=key, VersionId=support["VersionId"])


def test_a_range_is_found_by_minios_index_without_reading_what_is_before_it(lab):
    minio = lab.minio(drives=1)
    minio.env |= COMPRESSING | KEYED
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    data = random_bytes(3 * MIB) + prose(6 * MIB, 1) + random_bytes(MIB, 2)
    objects.put(s3, "plain.txt", data)
    objects.put(s3, "encrypted.txt", data, **KMS)
    objects.upload(s3, "parts.txt", {1: data}, **KMS)
    for part in (minio.drives[0] / "bkt").rglob("part.1"):
        with open(part, "r+b") as file:
            file.write(b"damage")

    s3 = adopt(lab, minio).s3()
    for key in objects.current:
        for start in (2 * MIB + 1, 5 * MIB, 9 * MIB + 7):
            found = s3.get_object(Bucket="bkt", Key=key, Range=f"bytes={start}-{start + 99}")
            assert found["Body"].read() == data[start : start + 100]
        with pytest.raises(Exception, match="GetObject"):
            s3.get_object(Bucket="bkt", Key=key, Range="bytes=0-99")


def test_adopted_objects_reach_a_minio_peer_a_backup_and_a_remote_mount(lab):
    minio = lab.minio()
    minio.env |= COMPRESSING | KEYED
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    objects.fill(s3, ".txt")
    lab.mc("encrypt", "set", "sse-kms", "main", "minio/bkt")
    objects.fill(s3, ".bin")
    objects.put(s3, "both.txt", prose(9 * MIB, 6))
    peer = lab.minio("peer", tls=True)
    peer.env |= KEYED
    peer.start()

    site = adopt(lab, minio)
    (site.mnt / "bkt/new").write_bytes(WORDS)
    objects.current["new"] = WORDS
    assert site.s3().head_object(Bucket="bkt", Key="new")["ServerSideEncryption"] == "AES256"
    remote = RemoteMount(lab, [site.url], options=()).start()
    objects.overwrite(remote.mnt / "bkt", "medium.bin", 7, b"changed")
    remote.stop()
    patched = site.s3().head_object(Bucket="bkt", Key="medium.bin")
    assert patched["ServerSideEncryption"] == "aws:kms"

    vault = Vault(lab.site("hub", drives=1, mount=False).start())
    vault.add(site)
    vault.store(site, "one")
    objects.assert_in(vault.restore(env=KEYED) / "bkt")

    site.add_peer(peer)
    site.sync(peers=True)
    for (key, version), (data, _) in objects.versions.items():
        found = peer.s3().get_object(Bucket="bkt", Key=key, VersionId=version)
        assert is_same(found["Body"].read(), data), key

    # What that peer writes to the bucket is SSE-KMS too.
    peer.s3().put_object(Bucket="bkt", Key="back", Body=WORDS)
    wait_until((site.mnt / "bkt/back").exists, "MinIO's object")
    assert site.s3().head_object(Bucket="bkt", Key="back")["ServerSideEncryption"] == "aws:kms"


@pytest.mark.parametrize("arguments", [{}, KMS], ids=["compressed", "also encrypted"])
def test_what_parity_cannot_rebuild_comes_from_a_peer(lab, arguments):
    minio = lab.minio()
    minio.env |= COMPRESSING | KEYED
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    objects.fill(s3, ".txt", **arguments)
    site, peer = adopt(lab, minio), lab.site("b", drives=1)
    peer.env |= KEYED
    site.add_peer(peer.start())
    site.sync(peers=True)
    site.stop()
    for drive in site.drives:
        for path in (drive / "bkt").rglob("part.*"):
            flip_a_byte(path)
    objects.assert_served_by(site.start())
    site.xlfs("heal", site.address, "--deep")
    peer.stop()
    objects.assert_in(site.restart().mnt / "bkt")
    site.stop()
    objects.assert_served_by(minio.start())


def test_check_names_what_would_not_be_served_and_lost_system_files_are_recovered(lab):
    minio = lab.minio()
    minio.env = COMPRESSING | {"MINIO_KMS_SECRET_KEY": master_key("key")}
    objects, s3 = Objects(), minio.start().s3()
    s3.create_bucket(Bucket="other")
    s3.put_object(Bucket="other", Key="secret", Body=b"text", ServerSideEncryption="aws:kms")
    s3.put_object(Bucket="other", Key="broken", Body=random_bytes(MIB))
    make_versioned(s3)
    objects.fill(s3, ".txt")
    minio.stop()
    for drive in minio.drives[:3]:
        next((drive / "other/broken").rglob("part.1")).unlink()

    site = lab.site(drives=minio)
    result = site.xlfs("check", site.pattern, "--json", check=False)
    assert result.returncode == 1
    unservable = json.loads(result.stdout)["unservable"]
    assert sorted(it["key"] for it in unservable) == ["broken", "secret"]

    for drive in minio.drives:
        shutil.rmtree(drive / ".minio.sys")
    site.start()
    objects.assert_in(site.mnt / "bkt")
    assert "bkt" in " ".join(site.status()["problems"])
    site.s3().put_bucket_versioning(Bucket="bkt", VersioningConfiguration={"Status": "Enabled"})
    objects.put(site.s3(), "later", b"written afterwards")
    objects.assert_served_by(site)
    site.stop()
    objects.assert_served_by(minio.start())

"""Rotating the master key of a site, as xlfs-encryption(7) describes it."""

import os

from adopted_objects import (
    COMPRESSING,
    MIB,
    WORDS,
    Objects,
    context,
    make_versioned,
    part_inodes,
    prose,
)
from harness import wait_until, write_synced
from master_keys import master_key
from relay import Fault
from vaults import Vault

OLD, NEW, NEWEST = master_key("old"), master_key("new"), master_key("newest")


def start_with(site, *keys):
    site.env["XLFS_KMS_SECRET_KEY"] = ",".join(keys)
    return site.start()


def wait_for_warning(site, words):
    wait_until(lambda: any(words in line for line in site.warnings()), words, interval=0.1)


def test_minio_serves_all_with_the_new_key_alone(lab):
    minio, target = lab.minio(), lab.site("target", drives=1, mount=False).start()
    minio.env |= COMPRESSING | {"MINIO_KMS_SECRET_KEY": OLD}
    objects, s3 = Objects(), minio.start().s3()
    make_versioned(s3)
    kms = {"ServerSideEncryption": "aws:kms", "SSEKMSEncryptionContext": context({"a": "b"})}
    objects.put(s3, "kms.txt", prose(2 * MIB, 1), **kms)
    objects.put(s3, "kms.txt", b"newer", **kms)
    objects.put(s3, "s3", prose(MIB, 2), ServerSideEncryption="AES256")
    lab.mc("admin", "user", "add", "minio", "alice", "alices-secret")
    lab.mc("admin", "policy", "attach", "minio", "readonly", "--user", "alice")
    # MinIO seals the credentials of a bucket's replication target too.
    for server in (minio, target):
        lab.mc("mb", "--with-versioning", f"{server.name}/mirrored")
    lab.mc("replicate", "add", "minio/mirrored", "--remote-bucket", "target/mirrored")
    minio.stop()

    site = start_with(lab.site(drives=minio), OLD)
    objects.put(site.s3(), "own", WORDS, ServerSideEncryption="AES256")
    upload = {"Bucket": "bkt", "Key": "upload"}
    begun = site.s3().create_multipart_upload(**upload, ServerSideEncryption="AES256")
    upload["UploadId"] = begun["UploadId"]
    part = site.s3().upload_part(**upload, PartNumber=1, Body=WORDS)
    site.stop()
    parts = part_inodes(site)

    wait_for_warning(start_with(site, NEW, "old:" + NEWEST.split(":")[1]), "cannot be sealed again")
    site.stop()
    wait_for_warning(start_with(site, NEW, OLD), "'old' can be dropped")
    site.kill()
    start_with(site, NEW)
    assert site.warnings() == [] and part_inodes(site) == parts
    listed = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    done = site.s3().complete_multipart_upload(**upload, MultipartUpload=listed)
    objects.note("upload", WORDS, done)
    objects.assert_served_by(site)
    site.stop()
    assert not any(key.split(":")[1] in site.log.read_text() for key in (OLD, NEW, NEWEST))

    minio.env["MINIO_KMS_SECRET_KEY"] = NEW
    objects.assert_served_by(minio.start())
    assert minio.s3("alice", "alices-secret").get_object(Bucket="bkt", Key="own")["ContentLength"]
    assert f":{target.port}" in lab.mc("replicate", "ls", "minio/mirrored").stdout


def test_the_journal_a_peer_and_a_backup_need_only_the_new_key(lab):
    site = start_with(lab.site(), OLD)
    peer = start_with(lab.site("b", drives=1, mount=False), master_key("other"))
    hub = lab.site("hub", drives=1, mount=False).start()
    relay, vault = lab.relay(hub), Vault(hub)
    site.add_peer(peer)
    bucket = site.bucket("bkt")
    lab.mc("encrypt", "set", "sse-s3", "a/bkt")
    files = {"stays": prose(MIB, 1), "goes": WORDS, "changes": b"before"}
    for name, data in files.items():
        write_synced(bucket / name, data)
    vault.add(site)
    vault.store(site, "one")
    first = dict(files)
    site.sync(peers=True)
    site.stop()

    relay.set(Fault.CUT)
    site.options.append("outage_wait=1s")
    wait_for_warning(start_with(site, NEW, OLD), "the backup vault cannot be given its keys")
    relay.set(Fault.NONE)
    wait_for_warning(site, "'old' can be dropped")
    site.sync(peers=True)
    assert site.peer(peer)["sent_count"] == 0

    # A running site takes a new key at a restart, with its files open.
    key_file = lab.directory / "keys"
    key_file.write_text(NEW)
    site.stop()
    site.env = {"XLFS_KMS_SECRET_KEY_FILE": key_file}
    site.start()
    files["open"] = prose(3 * MIB, 2)
    with open(bucket / "open", "wb", 0) as named, open(bucket / "nameless", "w+b", 0) as nameless:
        os.unlink(nameless.name)
        for file in (named, nameless):
            file.write(files["open"])
        key_file.write_text(f"{NEWEST}\n{NEW}\n")
        site.xlfs("restart", site.address)
        wait_for_warning(site, "'new' can be dropped")
        key_file.write_text(NEWEST)
        site.kill_server()
        assert os.pread(nameless.fileno(), 4 * MIB, 0) == files["open"]

    (bucket / "goes").unlink()
    write_synced(bucket / "changes", b"after")
    files["changes"] = b"after"
    del files["goes"]
    assert vault.store(site, "two") < len(files["open"]) + 20_000
    site.xlfs("backup", "verify", site.address, "vault")
    for name, expected in (("one", first), ("two", files)):
        restored = vault.restore("--at", name, env={"XLFS_KMS_SECRET_KEY": NEWEST}) / "bkt"
        assert {path.name: path.read_bytes() for path in restored.iterdir()} == expected
    site.sync(peers=True)
    assert peer.s3().get_object(Bucket="bkt", Key="changes")["Body"].read() == b"after"

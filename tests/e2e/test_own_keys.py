"""SSE-C and SSE-KMS objects on the mount, on peers, in backups, after damage and in MinIO."""

import errno
import os

import pytest

from disks import flip_a_byte
from harness import make_certificate, random_bytes, wait_until
from identities import outcome
from master_keys import master_key
from own_keys import OTHER_KEY, OWN_KEY
from remote_mounts import RemoteMount
from s3_wire import MASTER_KEY, MIB, b64, crc32
from tls_sites import site_with_tls
from uploads import upload_in_parts
from vaults import Vault

SECRET = b"no drive may hold these words. "
KMS = {"ServerSideEncryption": "aws:kms"}
KEYED = {"MINIO_KMS_SECRET_KEY": MASTER_KEY}
BUCKET = {"Bucket": "bucket"}


class Objects:
    """Objects of each size and kind, under names that start with `prefix`."""

    def __init__(self, server, prefix, encryption):
        s3 = server.s3()
        self.key = encryption if "SSECustomerKey" in encryption else {}
        self.data = {f"{prefix}-small": SECRET, f"{prefix}-large": SECRET * 70000}
        for name, data in self.data.items():
            s3.put_object(**BUCKET, Key=name, Body=data, ChecksumCRC32=crc32(data), **encryption)
        pieces = {1: random_bytes(5 * MIB + 1), 2: SECRET}
        upload_in_parts(s3, BUCKET | {"Key": f"{prefix}-parts"}, pieces, **encryption)
        self.data[f"{prefix}-parts"] = b"".join(pieces.values())
        # After an empty upload MinIO stalls on the same connection, so this comes last.
        s3.put_object(**BUCKET, Key=f"{prefix}-empty", Body=b"", **encryption)
        self.data[f"{prefix}-empty"] = b""
        self.described = self.describe(server)

    def describe(self, server):
        s3, fields = server.s3(), ("ETag", "ServerSideEncryption", "SSECustomerKeyMD5")
        heads = [s3.head_object(**BUCKET, Key=name, **self.key) for name in self.data]
        return [[head.get(field) for field in fields] for head in heads]

    def rename(self, site, old, new):
        (site.mnt / "bucket" / old).rename(site.mnt / "bucket" / new)
        self.data = {new if name == old else name: data for name, data in self.data.items()}

    def assert_served_by(self, server):
        s3 = server.s3()
        for name, data in self.data.items():
            got = s3.get_object(**BUCKET, Key=name, ChecksumMode="ENABLED", **self.key)
            assert crc32(got["Body"].read()) == crc32(data), name
            if name.endswith("small"):
                assert got["ChecksumCRC32"] == crc32(data)
        assert self.describe(server) == self.described


def ruin(site, pattern, offset=None):
    site.stop()
    for drive in site.drives:
        for path in (drive / "bucket").glob(pattern):
            flip_a_byte(path, offset)
    site.start()


def patch_over_s3(site, key, size):
    """Appends two bytes to an object of fewer than 128, as a mount of the site's URL would."""
    s3 = site.s3()
    etag = s3.list_objects_v2(**BUCKET, Prefix=key)["Contents"][0]["ETag"]

    def add_headers(request, **_):
        request.headers["x-minio-xlfs-patched-size"] = str(size + 2)
        request.headers["If-Match"] = etag

    s3.meta.events.register("before-sign.s3.PutObject", add_headers)
    body = bytes([7, 0, 0, 0, 1, 2, size, 3, 0, 2, 1]) + b"ab"
    return outcome(s3.put_object, **BUCKET, Key=key, Body=body, ServerSideEncryption="AES256")


def assert_holds_no_secret(site):
    for path in site.directory.rglob("*"):
        if path.is_file() and not path.is_relative_to(site.mnt):
            content, key = path.read_bytes(), OWN_KEY["SSECustomerKey"].encode()
            assert not any(one in content for one in (SECRET, key, b64(key).encode())), path


@pytest.fixture
def certs(lab, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(lab.directory / "certs")))
    return lab.directory / "certs"


def test_they_reach_a_peer_and_come_back_from_it_after_damage(lab, certs):
    a, b = site_with_tls(lab, "a", certs), site_with_tls(lab, "b", certs, drives=1)
    a.env |= KEYED
    b.env["MINIO_KMS_SECRET_KEY"] = master_key("other", 0)
    a.start("log_level=debug").add_peer(b.start())
    bucket = a.bucket()
    own, kms = Objects(a, "own", OWN_KEY), Objects(a, "kms", KMS)

    assert (bucket / "own-large").stat().st_size == len(own.data["own-large"])
    for act in (lambda f: f.read(), lambda f: f.write(b"more"), lambda f: f.truncate(70000)):
        with pytest.raises(OSError) as refusal, open(bucket / "own-large", "r+b", 0) as file:
            act(file)
        assert refusal.value.errno == errno.EOPNOTSUPP
    assert patch_over_s3(a, "own-small", len(SECRET)) == "InvalidArgument"
    own.rename(a, "own-large", "own-moved")
    os.chmod(bucket / "own-small", 0o600)
    a.sync(peers=True)
    a.xlfs("peer", "verify", a.address, "b", "--deep")
    for objects in (own, kms):
        objects.assert_served_by(b)
    assert outcome(b.s3().get_object, **BUCKET, Key="own-moved", **OTHER_KEY) == "AccessDenied"

    # Each site's copies must be as good as the originals, also once they have been fetched.
    for site, pattern, offset in [(a, "*/*/part.*", None), (b, "*-large/xl.meta", 150)]:
        ruin(site, pattern, offset)
        wait_until(lambda site=site: site.status()["peers"][0]["online"], "the link")
        for objects in (own, kms):
            objects.assert_served_by(site)
    a.xlfs("heal", a.address, "--deep")
    for pattern, offset in [("*/*/part.*", None), ("own-moved/xl.meta", 150)]:
        ruin(b, pattern, offset)
        wait_until(lambda: b.peer(a)["online"], "the link")
        b.xlfs("heal", b.address, "--deep")
        for objects in (own, kms):
            objects.assert_served_by(b)

    (bucket / "own-parts").write_bytes(b"replaced" * MIB)
    a.sync(peers=True)
    assert (b.mnt / "bucket/own-parts").read_bytes() == b"replaced" * MIB
    assert a.peer(b)["failed_count"] == 0
    for site in (a, b):
        site.stop()
        assert_holds_no_secret(site)


@pytest.mark.parametrize("kind", ["site", "minio"])
def test_a_mount_of_a_url_lists_them_and_leaves_none_in_clear(lab, certs, kind):
    store = site_with_tls(lab, "a", certs) if kind == "site" else lab.minio(drives=1, tls=True)
    store.env |= KEYED
    s3 = store.start().s3()
    s3.create_bucket(**BUCKET)
    for key, encryption in {"own": OWN_KEY, "kms": KMS}.items():
        s3.put_object(**BUCKET, Key=key, Body=SECRET, **encryption)
    trust = f"ca_file={os.environ['SSL_CERT_FILE']}"
    mount = RemoteMount(lab, [f"{store.url}/bucket"], options=[trust]).start()
    assert (mount.mnt / "own").stat().st_size == len(SECRET)
    with pytest.raises(OSError):
        (mount.mnt / "own").read_bytes()
    with open(mount.mnt / "kms", "ab") as file:
        file.write(b"more")
    (mount.mnt / "kms").rename(mount.mnt / "moved")
    mount.sync()
    moved = s3.get_object(**BUCKET, Key="moved")
    assert moved["Body"].read() == SECRET + b"more" and moved["ServerSideEncryption"] == "aws:kms"
    assert s3.get_object(**BUCKET, Key="own", **OWN_KEY)["Body"].read() == SECRET
    (mount.mnt / "own").unlink()
    mount.sync()
    assert [
        it["Key"] for it in s3.list_objects_v2(**BUCKET, Prefix="own").get("Contents", [])
    ] == []


def test_a_backup_holds_the_ciphertext_and_restores_it_with_the_key(lab, certs):
    site = site_with_tls(lab, "a", certs).start()
    (site.bucket() / "plain").write_text("plain")
    own = Objects(site, "own", OWN_KEY)
    own.rename(site, "own-parts", "own-moved")
    # The site has no master key, so it could store new bytes only in clear.
    with pytest.raises(OSError):
        (site.mnt / "bucket/own-small").write_text("anew")
    hub = lab.site("hub", drives=1, mount=False).start()
    vault = Vault(hub)
    assert outcome(hub.s3().put_object, Bucket="vault", Key="k", **OWN_KEY) == "InvalidRequest"
    vault.add(site)
    vault.store(site, "one")
    assert Vault.state(site)["files_lacking"] == 0
    vault.command("verify")

    target, keys = lab.directory / "restored", lab.directory / "keys"
    failed = vault.command("restore", target, check=False)
    assert failed.returncode == 1 and "--customer-keys" in failed.stdout + failed.stderr
    assert os.listdir(target / "bucket") == ["plain"]
    lines = (b64(key["SSECustomerKey"].encode()) for key in (OTHER_KEY, OWN_KEY))
    keys.write_text("\n".join(lines))
    for _ in range(2):
        vault.command("restore", target, "--customer-keys", keys)
    assert all((target / "bucket" / name).read_bytes() == data for name, data in own.data.items())

    ruin(site, "own-moved/*/part.1")
    own.assert_served_by(site)
    for server in (site, hub):
        server.stop()
        assert_holds_no_secret(server)
    site.xlfs("check", site.pattern)


def test_minio_and_xlfs_read_each_others_from_a_peer_and_from_the_drives(lab):
    minio = lab.minio(tls=True)
    site = site_with_tls(lab, "a", minio.directory / "certs")
    for server in (site, minio):
        server.env |= KEYED
        server.start()
    site.bucket()
    site.add_peer(minio)
    ours = [Objects(site, "own", OWN_KEY), Objects(site, "kms", KMS)]
    site.sync(peers=True)
    tags = [{"Key": "a", "Value": "b"}]
    site.s3().put_object_tagging(**BUCKET, Key="own-small", Tagging={"TagSet": tags})
    gone = site.s3().put_object(**BUCKET, Key="gone", Body=b"x", **OWN_KEY)["VersionId"]
    site.sync(peers=True)
    site.s3().delete_object(**BUCKET, Key="gone", VersionId=gone)
    site.sync(peers=True)
    assert minio.s3().get_object_tagging(**BUCKET, Key="own-small")["TagSet"] == tags
    assert "Versions" not in minio.s3().list_object_versions(**BUCKET, Prefix="gone")
    theirs = Objects(minio, "their", OWN_KEY)
    wait_until(lambda: theirs.data.keys() <= set(os.listdir(site.mnt / "bucket")), "MinIO's")

    site.stop()
    for objects in ours:
        objects.assert_served_by(minio)
    minio.stop()
    theirs.assert_served_by(site.start())
    site.stop()
    on_ours = lab.minio("on-ours", drives=site, tls=True)
    on_ours.env |= KEYED
    on_ours.start()
    for objects in (*ours, theirs):
        objects.assert_served_by(on_ours)
    adopted = site_with_tls(lab, "adopted", on_ours.directory / "certs", drives=minio)
    adopted.env |= KEYED
    theirs.assert_served_by(adopted.start())

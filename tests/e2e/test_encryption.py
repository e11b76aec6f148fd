"""Encryption at rest on a real mount, and on drives that real MinIO also uses."""

import errno
import hashlib
import os

import pytest
from botocore.exceptions import ClientError

from harness import random_bytes, write_synced
from master_keys import master_key
from uploads import upload_in_parts

MIB = 1 << 20
KEY = master_key("main", 1)
OTHER_KEY = master_key("main", 2)
SECRET = b"no drive may hold these words. "
# Around the limits of a package, of inline data and of a block.
SIZES = [0, 1, 65536, 65537, 300000, MIB, 2 * MIB + 5]
# A key's name is authenticated as JSON.
ODD_NAMES = ['a "b" \\ <c>&d', "tab\tline\nend\r", "\x01\x08\x0c\x7f", "日本語 \u2028\u2029"]


def encrypt_by_default(s3, bucket):
    s3.create_bucket(Bucket=bucket)
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    s3.put_bucket_encryption(Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": [rule]})


def fill_over_s3(server):
    expected = {f"s3/{size}": random_bytes(size, size) for size in SIZES}
    expected |= {f"s3/{name}": name.encode() for name in ODD_NAMES}
    # After an empty upload MinIO stalls on the same connection, hence a client of its own.
    s3 = server.s3()
    for key, data in expected.items():
        (s3 if data else server.s3()).put_object(Bucket="vault", Key=key, Body=data)
    s3.put_object(Bucket="vault", Key="s3/summed", Body=b"hello", ChecksumAlgorithm="CRC32")
    pieces = {1: random_bytes(5 * MIB + 1, 1), 3: random_bytes(70001, 2)}
    upload_in_parts(s3, {"Bucket": "vault", "Key": "s3/parts"}, pieces)
    return expected | {"s3/summed": b"hello", "s3/parts": b"".join(pieces.values())}


def assert_serves(server, expected):
    s3 = server.s3()
    for key, data in expected.items():
        reply = s3.get_object(Bucket="vault", Key=key)
        assert reply["ServerSideEncryption"] == "AES256", key
        assert hashlib.md5(reply["Body"].read()).digest() == hashlib.md5(data).digest(), key
        assert "-" in reply["ETag"] or reply["ETag"] == f'"{hashlib.md5(data).hexdigest()}"', key
        if len(data) > 65537:
            ranged = s3.get_object(Bucket="vault", Key=key, Range=f"bytes={len(data) - 70009}-")
            assert ranged["Body"].read() == data[-70009:], key
    listed = s3.list_objects_v2(Bucket="vault", Prefix="s3/6553")["Contents"]
    assert [(it["Size"], it["ETag"]) for it in listed] == [
        (size, f'"{hashlib.md5(expected[f"s3/{size}"]).hexdigest()}"') for size in (65536, 65537)
    ]
    summed = s3.head_object(Bucket="vault", Key="s3/summed", ChecksumMode="ENABLED")
    assert summed["ChecksumCRC32"] == "NhCmhg=="


def files_holding(site, words):
    paths = (path for top in (*site.drives, site.cache) for path in top.rglob("*"))
    return [path for path in paths if path.is_file() and words in path.read_bytes()]


def test_minio_reads_what_xlfs_encrypted(lab):
    site = lab.site()
    site.env["XLFS_KMS_SECRET_KEY"] = KEY
    encrypt_by_default(site.start().s3(), "vault")
    expected = fill_over_s3(site)
    vault = site.mnt / "vault"
    for size in [*SIZES, 17 * MIB]:
        expected[str(size)] = random_bytes(size, size)
        (vault / str(size)).write_bytes(expected[str(size)])
    with open(vault / "sparse", "wb") as file:
        file.seek(17 * MIB)
        file.write(b"end")
    expected["sparse"] = bytes(17 * MIB) + b"end"
    with open(vault / "very sparse", "wb") as file:
        file.truncate(80 * MIB)
    site.sync()
    with open(vault / str(17 * MIB), "ab") as file:
        file.write(b"more")
    (vault / str(17 * MIB)).rename(vault / "renamed")
    expected["renamed"] = expected.pop(str(17 * MIB)) + b"more"
    lab.mc("admin", "user", "add", "a", "alice", "alices-secret")
    lab.mc("admin", "policy", "attach", "a", "readonly", "--user", "alice")
    site.stop()
    assert files_holding(site, b"alices-secret") == []

    minio = lab.minio(drives=site)
    minio.env["MINIO_KMS_SECRET_KEY"] = KEY
    assert_serves(minio.start(), expected)
    assert minio.s3("alice", "alices-secret").get_object(Bucket="vault", Key="1")["ContentLength"]
    assert minio.s3().head_object(Bucket="vault", Key="very sparse")["ContentLength"] == 80 * MIB
    with pytest.raises(Exception, match="GetObject|Connection|IncompleteRead|incomplete"):
        minio.s3().get_object(Bucket="vault", Key="very sparse", Range="bytes=0-9")["Body"].read()


def test_xlfs_reads_what_minio_encrypted(lab):
    # MinIO takes a client's own key only over TLS.
    minio = lab.minio(tls=True)
    minio.env["MINIO_KMS_SECRET_KEY"] = KEY
    encrypt_by_default(minio.start().s3(), "vault")
    expected = fill_over_s3(minio)
    own_key = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
    minio.s3().put_object(Bucket="vault", Key="sse-c", Body=b"x", **own_key)
    lab.mc("admin", "user", "add", "minio", "alice", "alices-secret")
    lab.mc("admin", "policy", "attach", "minio", "readonly", "--user", "alice")
    minio.stop()

    (lab.directory / "key").write_bytes(b"\xef\xbb\xbf" + KEY.encode() + b"\r\n")
    site = lab.site(drives=minio).start(f"kms_key_file={lab.directory / 'key'}")
    assert_serves(site, expected)
    assert site.s3("alice", "alices-secret").get_object(Bucket="vault", Key="s3/1")["ContentLength"]
    vault = site.mnt / "vault"
    assert (vault / "s3/parts").read_bytes() == expected["s3/parts"]
    with pytest.raises(OSError) as refusal:
        (vault / "sse-c").read_bytes()
    assert refusal.value.errno == errno.EOPNOTSUPP
    with pytest.raises(ClientError, match="SSE-C"):
        site.s3().get_object(Bucket="vault", Key="sse-c")

    for name in ("parts", "300000"):
        (vault / "s3" / name).rename(vault / name)
        expected[name] = expected.pop(f"s3/{name}")
    site.stop()
    assert_serves(minio.start(), expected)


def test_fsynced_bytes_are_nowhere_in_clear_and_wait_for_their_key(lab):
    site = lab.site()
    site.env["MINIO_KMS_SECRET_KEY"] = KEY
    encrypt_by_default(site.start().s3(), "vault")
    vault = site.mnt / "vault"
    write_synced(vault / "settled", SECRET)
    site.sync()
    expected = {"small": SECRET * 10, "streamed": SECRET * 100_000}
    descriptors = [os.open(vault / name, os.O_CREAT | os.O_WRONLY) for name in expected]
    for descriptor, data in zip(descriptors, expected.values(), strict=True):
        os.write(descriptor, data)
        os.fsync(descriptor)
    site.kill()
    for descriptor in descriptors:
        with pytest.raises(OSError):
            os.close(descriptor)
    assert files_holding(site, SECRET) == []

    for key, words in ((OTHER_KEY, "another master key"), (KEY[:-2], "32 bytes in base64")):
        refused = site.xlfs("serve", site.pattern, env={"XLFS_KMS_SECRET_KEY": key}, check=False)
        assert refused.returncode == 1 and words in refused.stderr
        assert key[5:] not in refused.stderr

    (lab.directory / "key").write_text(KEY + "\n")
    site.env = {"XLFS_KMS_SECRET_KEY_FILE": lab.directory / "key"}
    site.start()
    assert {name: (vault / name).read_bytes() for name in expected} == expected
    site.stop()
    assert files_holding(site, SECRET) == []

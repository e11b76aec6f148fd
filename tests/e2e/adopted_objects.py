"""Objects that real MinIO has compressed or encrypted, for the tests of adoption and rotation."""

import base64
import hashlib
import json

from harness import random_bytes
from uploads import upload_in_parts

MIB = 1 << 20
WORDS = b"no encrypted drive has these words"
COMPRESSING = {
    "MINIO_COMPRESSION_ENABLE": "on",
    "MINIO_COMPRESSION_ALLOW_ENCRYPTION": "on",
    "MINIO_COMPRESSION_EXTENSIONS": ".txt",
    "MINIO_COMPRESSION_MIME_TYPES": "text/x-none",
}


def prose(size, seed):
    """Bytes with near and far repeats, long runs, and stretches that do not compress."""
    noise = random_bytes(9000, seed)
    lines = b"".join(b"%d %s %d\n" % (n, WORDS, n * n % 97) for n in range(300))
    pieces = (
        b"%s%s%d" % (lines, noise[n % 50 : 9000 - n % 13], n) + bytes([n % 251]) * (n * 997 % 90000)
        for n in range(size // 20000 + 1)
    )
    return b"".join(pieces)[:size]


def context(pairs):
    return base64.b64encode(json.dumps(pairs).encode()).decode()


class Objects:
    """The bucket "bkt", and the bytes and ETag that each of its versions must have."""

    def __init__(self):
        self.versions = {}
        self.current = {}

    def note(self, key, data, reply):
        self.versions[key, reply["VersionId"]] = data, reply.get("CopyObjectResult", reply)["ETag"]
        self.current[key] = data

    def put(self, s3, key, data, **arguments):
        self.note(key, data, s3.put_object(Bucket="bkt", Key=key, Body=data, **arguments))

    def upload(self, s3, key, pieces, **arguments):
        reply = upload_in_parts(s3, {"Bucket": "bkt", "Key": key}, pieces, **arguments)
        self.note(key, b"".join(pieces.values()), reply)

    def copy(self, s3, source, key, **arguments):
        reply = s3.copy_object(Bucket="bkt", Key=key, CopySource=f"bkt/{source}", **arguments)
        self.note(key, self.current[source], reply)

    def fill(self, s3, suffix, **arguments):
        """MinIO compresses only if `suffix` is ".txt". It indexes only parts of over 8 MiB."""
        self.put(s3, f"inline{suffix}", prose(9000, 1), **arguments)
        self.put(s3, f"inline{suffix}", prose(30000, 2), ChecksumAlgorithm="CRC32", **arguments)
        self.put(s3, f"medium{suffix}", prose(MIB, 3) + random_bytes(MIB + 5), **arguments)
        large = 9 * MIB if suffix == ".txt" else 5 * MIB
        pieces = {1: prose(large + 1, 4), 3: prose(70001, 5)}
        self.upload(s3, f"parts{suffix}", pieces, **arguments)
        self.copy(s3, f"medium{suffix}", f"copy{suffix}", **arguments)

    def assert_served_by(self, server):
        s3 = server.s3()
        for (key, version), (data, etag) in self.versions.items():
            where = {"Bucket": "bkt", "Key": key, "VersionId": version}
            if len(data) > MIB:
                # This comes first, so that nothing is known yet of where the blocks are.
                ranged = s3.get_object(**where, Range=f"bytes={len(data) - MIB - 9}-")
                assert is_same(ranged["Body"].read(), data[-MIB - 9 :]), key
            reply = s3.get_object(**where)
            assert is_same(reply["Body"].read(), data) and reply["ETag"] == etag, key
        listed = s3.list_objects_v2(Bucket="bkt")["Contents"]
        sizes = {it["Key"]: it["Size"] for it in listed if not it["Key"].endswith("/")}
        assert sizes == {key: len(data) for key, data in self.current.items()}
        newest = {key: data for (key, _), (data, _) in self.versions.items()}
        for key, data in self.current.items():
            if newest.get(key) is not data:
                assert is_same(s3.get_object(Bucket="bkt", Key=key)["Body"].read(), data), key

    def assert_in(self, directory):
        for key, data in self.current.items():
            assert is_same((directory / key).read_bytes(), data), key

    def rename(self, directory, old, new):
        (directory / old).rename(directory / new)
        self.current[new] = self.current.pop(old)

    def overwrite(self, directory, key, offset, data):
        with open(directory / key, "r+b") as file:
            file.seek(offset)
            file.write(data)
        old = self.current[key]
        self.current[key] = old[:offset] + data + old[offset + len(data) :]


def is_same(a, b):
    """A failed comparison of the bytes themselves would take pytest minutes to explain."""
    return hashlib.md5(a).digest() == hashlib.md5(b).digest()


def part_inodes(server, key=""):
    return {path.stat().st_ino for path in (server.drives[0] / "bkt" / key).rglob("part.*")}


def make_versioned(s3):
    s3.create_bucket(Bucket="bkt")
    s3.put_bucket_versioning(Bucket="bkt", VersioningConfiguration={"Status": "Enabled"})

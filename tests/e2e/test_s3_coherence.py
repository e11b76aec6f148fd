"""S3 and the mount see each other's writes at once, whatever the kernel has cached."""

import mmap
import os

import pytest

from harness import random_bytes
from s3_wire import MIB, Upload, Wire, crc32, element, tagging


@pytest.mark.parametrize("versioned", [False, True])
def test_each_side_sees_the_others_writes_at_once(site, versioned):
    s3, bucket = Wire(site.port), site.bucket("bkt")
    if versioned:
        enabled = element("VersioningConfiguration", element("Status", "Enabled"))
        assert s3("PUT", "/bkt", "versioning", body=enabled).status == 200

    def put(key, data):
        assert s3("PUT", f"/bkt/{key}", body=data).status == 200

    def copy(key, data):
        put("source", data)
        assert s3("PUT", f"/bkt/{key}", {}, {"x-amz-copy-source": "bkt/source"}).status == 200

    def upload(key, data):
        parts = Upload(s3, f"/bkt/{key}")
        parts.send(1, data)
        assert parts.complete().status == 200

    for number, write in enumerate([put, copy, upload] * 3):
        key = f"dir{number}/sub/file"
        path = bucket / key
        # The kernel now holds the misses and the listing.
        assert not path.exists() and path.parents[1].name not in os.listdir(bucket)
        # Of one size, so that only an invalidation can tell the kernel of the change.
        first, second, third = (random_bytes(300_000, 3 * number + i) for i in range(3))
        write(key, first)
        assert path.read_bytes() == first and path.parents[1].name in os.listdir(bucket)

        with open(path, "rb") as old, mmap.mmap(old.fileno(), 0, prot=mmap.PROT_READ) as pages:
            assert pages[:] == first
            write(key, second)
            assert path.read_bytes() == second
            assert pages[:] == first

        path.write_bytes(third)
        assert s3("GET", f"/bkt/{key}").body == third
        write(key, b"short")
        assert path.stat().st_size == 5

        path.rename(path.with_name("moved"))
        listing = s3("GET", "/bkt", {"prefix": f"dir{number}/sub/"})
        names = {it.text.rpartition("/")[2] for it in listing.xml.iter("Key")}
        assert names - {""} == {"moved"}
        assert s3("DELETE", f"/bkt/dir{number}/sub/moved").status == 204
        assert not path.with_name("moved").exists()


def test_a_checksum_follows_the_bytes_through_the_mount(site):
    s3, bucket = Wire(site.port), site.bucket("bkt")
    data = random_bytes(MIB)

    def checksum(key):
        reply = s3("GET", f"/bkt/{key}", {}, {"x-amz-checksum-mode": "ENABLED"})
        stated = reply.headers.get("x-amz-checksum-crc32")
        assert stated in (None, crc32(reply.body))
        return stated

    s3("PUT", "/bkt/file", {}, {"x-amz-checksum-crc32": crc32(data)}, data)
    s3("PUT", "/bkt/file", "tagging", body=tagging(keep="me"))
    (bucket / "file").chmod(0o600)
    (bucket / "file").rename(bucket / "moved")
    assert checksum("moved") == crc32(data)
    assert s3("GET", "/bkt/moved", "tagging").xml.findtext(".//Value") == "me"
    with open(bucket / "moved", "r+b") as file:
        file.write(b"edit")
    assert checksum("moved") is None

"""Real MinIO and xlfs take turns on the same drives."""

import os

import pytest

from harness import REAL_TREE, random_bytes, run
from uploads import upload_in_parts

MIB = 1 << 20
# Around the limits of inline data, a block and a part.
SIZES = [0, 1, 32768, 32769, 262144, 262145, MIB, MIB + 1, 16 * MIB, 37 * MIB + 5]


def read_bucket(s3, bucket):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
    files = [key for key in keys if not key.endswith("/")]
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in files}


def assert_same_objects(found, expected):
    assert found.keys() == expected.keys()
    assert [key for key in expected if found[key] != expected[key]] == []


@pytest.mark.time_limit(900)
def test_minio_serves_what_xlfs_wrote(lab, site):
    bucket = site.bucket()
    run("rsync", "-a", f"{REAL_TREE}/", f"{bucket}/include/", timeout=600)
    expected = {
        f"include/{path.relative_to(REAL_TREE)}": (
            os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
        )
        for path in REAL_TREE.rglob("*")
        if path.is_symlink() or path.is_file()
    }
    for size in SIZES:
        expected[f"size {size}"] = random_bytes(size, size)
        (bucket / f"size {size}").write_bytes(expected[f"size {size}"])
    site.sync()

    # A version with shared parts, under a key that is not the one it was coded for.
    largest = bytearray(expected.pop(f"size {SIZES[-1]}"))
    with open(bucket / f"size {SIZES[-1]}", "r+b") as file:
        file.seek(20 * MIB)
        file.write(b"patch")
    largest[20 * MIB : 20 * MIB + 5] = b"patch"
    (bucket / f"size {SIZES[-1]}").rename(bucket / "ünï 日本語")
    expected["ünï 日本語"] = bytes(largest)
    with open(bucket / "sparse", "wb") as file:
        file.seek(40 * MIB)
        file.write(b"end")
    expected["sparse"] = bytes(40 * MIB) + b"end"
    site.stop()

    minio = lab.minio(drives=site).start()
    assert [entry["Name"] for entry in minio.s3().list_buckets()["Buckets"]] == ["bucket"]
    assert_same_objects(read_bucket(minio.s3(), "bucket"), expected)


@pytest.mark.parametrize("drives", [1, 4])
def test_xlfs_mounts_what_minio_wrote(lab, drives):
    minio = lab.minio(drives=drives).start()
    s3 = minio.s3()
    s3.create_bucket(Bucket="plain")
    expected = {f"dir/size {size}": random_bytes(size, size) for size in SIZES[:-1]}
    for key, data in expected.items():
        # After an empty upload MinIO stalls on the same connection, hence a new client each time.
        minio.s3().put_object(Bucket="plain", Key=key, Body=data)

    pieces = {1: random_bytes(5 * MIB + 1, 1), 2: random_bytes(70001, 2)}
    upload_in_parts(s3, {"Bucket": "plain", "Key": "dir/multipart"}, pieces)
    expected["dir/multipart"] = b"".join(pieces.values())

    s3.create_bucket(Bucket="versioned")
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    ids = [s3.put_object(Bucket="versioned", Key="doc", Body=it)["VersionId"] for it in "12"]
    s3.put_object(Bucket="versioned", Key="gone", Body=b"was here")
    s3.delete_object(Bucket="versioned", Key="gone")
    minio.stop()

    site = lab.site(drives=minio).start()
    found = {f"dir/{path.name}": path.read_bytes() for path in (site.mnt / "plain/dir").iterdir()}
    assert_same_objects(found, expected)
    versioned = site.mnt / "versioned"
    assert os.listdir(versioned) == ["doc"]
    assert (versioned / "doc").read_text() == "2"
    assert [it["version_id"] for it in site.versions(versioned / "doc")] == ids[::-1]

    marker, live = site.versions(versioned / "gone")
    assert marker["delete_marker"]
    site.xlfs("restore", versioned / "gone", live["version_id"])
    assert (versioned / "gone").read_text() == "was here"


def test_each_sees_the_others_changes_after_taking_the_drives_back(lab, site):
    bucket = site.bucket()
    for name in ("kept", "replaced", "deleted"):
        (bucket / name).write_text("by xlfs")
    site.stop()

    minio = lab.minio(drives=site).start()
    for key in ("replaced", "added"):
        minio.s3().put_object(Bucket="bucket", Key=key, Body=b"by MinIO")
    minio.s3().delete_object(Bucket="bucket", Key="deleted")
    minio.stop()

    site.start()
    expected = {"kept": b"by xlfs", "replaced": b"by MinIO", "added": b"by MinIO"}
    assert {path.name: path.read_bytes() for path in bucket.iterdir()} == expected
    with open(bucket / "added", "a") as file:
        file.write(" and xlfs")
    site.stop()

    assert read_bucket(minio.start().s3(), "bucket") == expected | {"added": b"by MinIO and xlfs"}

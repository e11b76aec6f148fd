"""The S3 API, through real mc and boto3."""

import base64
import hashlib
import http.client
import json
import os
import socket
import urllib.parse
import zlib

import pytest

from harness import random_bytes, snapshot, wait_until
from identities import outcome

MIB = 1 << 20
ODD_KEYS = ["a b", "a+b", "100%", "q?x=1&y", "<&>\"'", "ünï/日本語", "tab\there", "line\nbreak"]


def keys_in(s3, **arguments):
    return [
        item["Key"] for item in s3.list_objects_v2(Bucket="bkt", **arguments).get("Contents", [])
    ]


@pytest.fixture
def s3(site):
    client = site.s3()
    client.create_bucket(Bucket="bkt")
    return client


def test_mc_copies_lists_and_removes(lab, site):
    tree = lab.directory / "tree"
    (tree / "sub dir").mkdir(parents=True)
    (tree / "sub dir" / "ü+%.txt").write_bytes(b"odd")
    (tree / "empty").write_bytes(b"")
    large = random_bytes(40 * MIB + 1)
    (tree / "large").write_bytes(large)

    lab.mc("mb", "a/bkt")
    lab.mc("mirror", tree, "a/bkt/tree")
    lab.mc("cp", "-r", "a/bkt/tree/", lab.directory / "back")
    assert snapshot(lab.directory / "back") == snapshot(tree)
    assert json.loads(lab.mc("stat", "--json", "a/bkt/tree/large").stdout)["etag"].endswith("-3")
    assert (site.mnt / "bkt/tree/large").read_bytes() == large
    lab.mc("cp", "a/bkt/tree/large", "a/bkt/copy")
    assert lab.mc("cat", "a/bkt/copy", text=False).stdout == large
    lab.mc("stat", "a/bkt")

    lab.mc("version", "enable", "a/bkt")
    assert "enabled" in lab.mc("version", "info", "a/bkt").stdout
    for text in ("one", "two"):
        lab.mc("pipe", "--part-size", "5MiB", "a/bkt/piped", input=text)
    assert lab.mc("cat", "a/bkt/piped").stdout == "two"
    lab.mc("rm", "a/bkt/piped")
    assert len(lab.mc("ls", "--versions", "a/bkt/piped").stdout.splitlines()) == 3
    assert len(lab.mc("ls", "-r", "a/bkt").stdout.splitlines()) == 4

    assert lab.mc("rb", "a/bkt", check=False).returncode != 0
    lab.mc("rm", "-r", "--force", "--versions", "a/bkt")
    assert lab.mc("ls", "-r", "--versions", "a/bkt").stdout == ""
    lab.mc("rb", "a/bkt")
    assert lab.mc("ls", "a").stdout == ""


def test_listings_page_in_order_and_keep_odd_names(s3):
    for key in ODD_KEYS:
        s3.put_object(Bucket="bkt", Key=key, Body=key.encode())
    for name, field in [
        ("list_objects", "Contents"),
        ("list_objects_v2", "Contents"),
        ("list_object_versions", "Versions"),
    ]:
        pages = s3.get_paginator(name).paginate(Bucket="bkt", PaginationConfig={"PageSize": 3})
        assert [item["Key"] for page in pages for item in page[field]] == sorted(ODD_KEYS)
    assert s3.list_objects_v2(Bucket="bkt", Delimiter="/")["CommonPrefixes"] == [{"Prefix": "ünï/"}]
    for key in ODD_KEYS:
        assert s3.get_object(Bucket="bkt", Key=key)["Body"].read() == key.encode()
    s3.delete_objects(Bucket="bkt", Delete={"Objects": [{"Key": key} for key in ODD_KEYS]})
    assert keys_in(s3) == []


def test_ranges_conditions_and_metadata(s3):
    where = {"Bucket": "bkt", "Key": "k"}
    data = random_bytes(17 * MIB)
    etag = s3.put_object(**where, Body=data, Metadata={"color": "blue"}, ContentType="a/b")["ETag"]
    assert etag.strip('"') == hashlib.md5(data).hexdigest()
    edge = 16 * MIB
    got = s3.get_object(**where, Range=f"bytes={edge - 2}-{edge + 2}")
    assert got["Body"].read() == data[edge - 2 : edge + 3]
    assert (got["Metadata"], got["ContentType"]) == ({"color": "blue"}, "a/b")
    assert s3.get_object(**where, Range="bytes=-4")["Body"].read() == data[-4:]
    assert outcome(s3.get_object, **where, Range=f"bytes={len(data)}-") == "InvalidRange"
    assert outcome(s3.get_object, **where, IfNoneMatch=etag) == "304"
    assert outcome(s3.get_object, **where, IfMatch='"other"') == "PreconditionFailed"
    assert outcome(s3.get_object, Bucket="bkt", Key="absent") == "NoSuchKey"
    assert outcome(s3.get_object, Bucket="absent", Key="k") == "NoSuchBucket"


def test_multipart_upload_with_a_copied_part(s3):
    data = random_bytes(6 * MIB)
    s3.put_object(Bucket="bkt", Key="source", Body=data)
    upload = {"Bucket": "bkt", "Key": "k"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    copied = s3.upload_part_copy(
        **upload, PartNumber=2, CopySource="bkt/source", CopySourceRange=f"bytes=1-{5 * MIB}"
    )
    parts = [{"PartNumber": 2, "ETag": copied["CopyPartResult"]["ETag"]}]
    for number in (7, 9):
        etag = s3.upload_part(**upload, PartNumber=number, Body=b"tail")["ETag"]
        parts.append({"PartNumber": number, "ETag": etag})
    assert [part["PartNumber"] for part in s3.list_parts(**upload)["Parts"]] == [2, 7, 9]
    assert len(s3.list_multipart_uploads(Bucket="bkt")["Uploads"]) == 1

    complete = s3.complete_multipart_upload
    assert outcome(complete, **upload, MultipartUpload={"Parts": parts}) == "EntityTooSmall"
    assert outcome(complete, **upload, MultipartUpload={"Parts": parts[::-1]}) == "InvalidPartOrder"
    complete(**upload, MultipartUpload={"Parts": parts[:2]})
    assert s3.get_object(Bucket="bkt", Key="k")["Body"].read() == data[1 : 5 * MIB + 1] + b"tail"
    assert outcome(s3.abort_multipart_upload, **upload) == "NoSuchUpload"


def test_a_refused_write_stores_nothing(site, s3):
    put = {"Bucket": "bkt", "Key": "k", "Body": b"data"}
    wrong_md5 = base64.b64encode(hashlib.md5(b"other").digest()).decode()
    assert outcome(s3.put_object, **put, ContentMD5=wrong_md5) == "BadDigest"
    assert outcome(s3.put_object, **put, ChecksumCRC32="AAAAAA==") == "BadDigest"
    assert outcome(site.s3(secret_key="wrong").put_object, **put) == "SignatureDoesNotMatch"
    assert outcome(site.s3(access_key="nobody").put_object, **put) == "InvalidAccessKeyId"
    for option in (
        {"ServerSideEncryption": "AES256"},
        {"ServerSideEncryption": "aws:kms"},
        {"WebsiteRedirectLocation": "/other"},
        {"ACL": "public-read"},
    ):
        assert outcome(s3.put_object, **put, **option) == "NotImplemented"
    assert outcome(s3.put_object, **put, ObjectLockLegalHoldStatus="ON") == "InvalidRequest"
    assert outcome(s3.put_object, **put, StorageClass="GLACIER") == "InvalidStorageClass"
    assert outcome(s3.put_bucket_acl, Bucket="bkt", ACL="public-read") == "NotImplemented"
    assert outcome(s3.put_object, **put | {"Key": ".xlfs.sys/links/7"}) == "AccessDenied"
    assert outcome(s3.put_object, **put | {"Key": "../k"}) == "XMinioInvalidObjectName"
    assert outcome(s3.put_object, **put | {"Bucket": ".minio.sys"}) == "InvalidBucketName"
    assert keys_in(s3) == []
    crc = base64.b64encode(zlib.crc32(b"data").to_bytes(4, "big")).decode()
    assert s3.put_object(**put, ChecksumCRC32=crc, ACL="private")["ChecksumCRC32"] == crc
    assert s3.get_object_acl(Bucket="bkt", Key="k")["Grants"][0]["Permission"] == "FULL_CONTROL"


def test_presigned_urls_and_a_dropped_upload(site, s3):
    def request(method, operation, key, body=None, headers=None):
        url = s3.generate_presigned_url(operation, Params={"Bucket": "bkt", "Key": key})
        target = urllib.parse.urlsplit(url)
        connection = http.client.HTTPConnection("127.0.0.1", site.port)
        connection.request(method, f"{target.path}?{target.query}", body, headers or {})
        return connection

    dropped = request("PUT", "put_object", "cut", b"half", {"Content-Length": "8"})
    dropped.sock.shutdown(socket.SHUT_WR)
    assert dropped.getresponse().status == 400
    assert request("PUT", "put_object", "k", b"whole").getresponse().status == 200
    assert request("GET", "get_object", "k").getresponse().read() == b"whole"
    assert request("DELETE", "get_object", "k").getresponse().status == 403
    for unsigned in ({"x-amz-copy-source": "bkt/k"}, {"x-xlfs-continues": "k"}):
        assert request("PUT", "put_object", "copy", b"", unsigned).getresponse().status == 403
    assert keys_in(s3) == ["k"]


def test_the_mount_and_s3_show_one_namespace(site, s3):
    bucket = site.mnt / "bkt"
    s3.put_bucket_versioning(Bucket="bkt", VersioningConfiguration={"Status": "Enabled"})
    (bucket / "file").write_bytes(b"from the mount")
    assert s3.get_object(Bucket="bkt", Key="file")["Body"].read() == b"from the mount"
    s3.put_object(Bucket="bkt", Key="file", Body=b"from S3")
    assert (bucket / "file").read_bytes() == b"from S3"
    s3.copy_object(Bucket="bkt", Key="copy", CopySource="bkt/file")
    assert (bucket / "copy").stat().st_ino != (bucket / "file").stat().st_ino

    os.link(bucket / "file", bucket / "link")
    (bucket / "gone").mkdir()
    wait_until(lambda: "gone/" in keys_in(s3))
    (bucket / "gone").rmdir()
    listing = s3.list_object_versions(Bucket="bkt")
    assert {version["Key"] for version in listing["Versions"]} == {"copy", "file", "link"}
    assert "DeleteMarkers" not in listing

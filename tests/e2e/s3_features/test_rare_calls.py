"""The corners of calls on buckets and objects."""

import base64
import hashlib
import json
import os
import shutil

import pytest

from browsers import fetch
from harness import Site, random_bytes, wait_until
from identities import outcome, policy, statement
from s3_wire import MIB, Upload, crc32, element
from uploads import upload_in_parts

from .clients import is_on_each_drive, keys_in, new_bucket, open_to_all, read, wire


def test_policy_status_says_whether_a_bucket_is_public(server):
    s3, where = new_bucket(server)

    def is_public():
        reply = wire(server)("GET", f"/{where['Bucket']}", "policyStatus")
        return {"true": True, "false": False}[reply.xml.findtext("IsPublic").lower()]

    assert not is_public()
    everything = statement("Allow", "s3:*", where["Bucket"] + "*", Principal="*")
    s3.put_bucket_policy(**where, Policy=policy(everything))
    assert is_public()
    open_to_all(s3, where, Condition={"IpAddress": {"aws:SourceIp": "10.1.0.0/16"}})
    assert not is_public()
    # MinIO calls a bucket public only if anybody may both list and write it.
    open_to_all(s3, where, Condition={"IpAddress": {"aws:SourceIp": "0.0.0.0/0"}})
    assert is_public() == isinstance(server, Site)


def test_completing_an_upload_again_gives_the_first_answer(site):
    s3, where = new_bucket(site, versioned=True)
    upload = Upload(wire(site), f"/{where['Bucket']}/k", {"x-amz-checksum-algorithm": "CRC32"})
    upload.send(1, b"data", {"x-amz-checksum-crc32": crc32(b"data")})
    first = upload.complete({"if-none-match": "*"})
    s3.put_object(**where, Key="k", Body=b"newer")
    again = upload.complete({"if-none-match": "*"})
    assert (first.status, again.status, again.body) == (200, 200, first.body)
    assert again.headers["x-amz-version-id"] == first.headers["x-amz-version-id"]
    assert len(s3.list_object_versions(**where)["Versions"]) == 2
    upload.listed[1] = upload.listed[1].replace(hashlib.md5(b"data").hexdigest(), "0" * 32)
    assert upload.complete().code == "NoSuchUpload"


def test_conditional_deletes_by_version_and_of_many(site):
    s3, where = new_bucket(site, versioned=True)
    ask, bucket = wire(site), "/" + where["Bucket"]
    puts = {key: s3.put_object(**where, Key=key, Body=key.encode()) for key in "abcde"}
    newer = s3.put_object(**where, Key="a", Body=b"newer")
    old = {"versionId": puts["a"]["VersionId"]}
    for wrong in ({"if-match": newer["ETag"]}, {"x-amz-if-match-size": 5}):
        assert ask("DELETE", f"{bucket}/a", old, wrong).code == "PreconditionFailed"
    assert ask("DELETE", f"{bucket}/a", old, {"if-match": puts["a"]["ETag"]}).status == 204
    assert ask("DELETE", f"{bucket}/a", old, {"if-match": "*"}).code == "NoSuchVersion"

    def entry(key, **fields):
        return element("Object", element("Key", key), *map(element, fields, fields.values()))

    modified = ask("HEAD", f"{bucket}/d").headers["last-modified"]
    entries = [
        entry("a", ETag=puts["a"]["ETag"]),
        entry("b", ETag=puts["b"]["ETag"], VersionId=puts["b"]["VersionId"]),
        entry("c", Size=2),
        entry("d", Size=1, LastModifiedTime=modified),
        # The first of the two makes the second's condition false, which only the commit finds.
        entry("e", ETag="*"),
        entry("e", ETag="*"),
        entry("absent", ETag="*"),
    ]
    result = ask("POST", bucket, "delete", {}, element("Delete", *entries)).xml
    assert [one.findtext("Key") for one in result.iter("Deleted")] == ["b", "d", "e"]
    assert [(one.findtext("Key"), one.findtext("Code")) for one in result.iter("Error")] == [
        ("a", "PreconditionFailed"),
        ("c", "PreconditionFailed"),
        ("e", "NoSuchKey"),
        ("absent", "NoSuchKey"),
    ]
    assert keys_in(s3, where) == ["a", "c"]


def test_attributes_and_part_numbers_give_checksums_and_errors(server):
    s3, where = new_bucket(server, versioned=True)
    ask, path = wire(server), f"/{where['Bucket']}/k"
    pieces = [random_bytes(5 * MIB), b"end"]
    upload = Upload(ask, path, {"x-amz-checksum-algorithm": "CRC32"})
    for number, piece in enumerate(pieces, 1):
        upload.send(number, piece, {"x-amz-checksum-crc32": crc32(piece)})
    assert upload.complete().status == 200

    wanted = where | {"Key": "k", "ObjectAttributes": ["Checksum", "ObjectParts"]}
    found = s3.get_object_attributes(**wanted, MaxParts=1, PartNumberMarker=1)
    digests = b"".join(base64.b64decode(crc32(piece)) for piece in pieces)
    assert found["Checksum"]["ChecksumCRC32"] == crc32(digests)
    assert found["ObjectParts"]["TotalPartsCount"] == 2
    (listed,) = found["ObjectParts"]["Parts"]
    assert (listed["PartNumber"], listed["Size"]) == (2, 3)
    part = ask("GET", path, {"partNumber": 2}, {"x-amz-checksum-mode": "ENABLED"})
    assert (part.status, part.body, part.headers["x-amz-mp-parts-count"]) == (206, b"end", "2")
    assert part.headers["x-amz-checksum-crc32"] == crc32(b"end")
    assert ask("GET", path, {"partNumber": 3}).code == "InvalidPartNumber"
    assert ask("GET", path, {"partNumber": 1}, {"range": "bytes=0-1"}).status == 400
    assert outcome(s3.get_object_attributes, **wanted | {"Key": "absent"}) == "NoSuchKey"
    if not isinstance(server, Site):
        return
    assert listed["ChecksumCRC32"] == crc32(b"end")
    assert part.headers["x-amz-checksum-type"] == "COMPOSITE"
    assert ask("GET", path, {"partNumber": 10001}).code == "InvalidArgument"
    upload_in_parts(s3, where | {"Key": "k"}, {1: pieces[0], 2: b""})
    assert ask("GET", path, {"partNumber": 2}).body == b""
    s3.put_object(**where, Key="k", Body=b"whole")
    assert "ObjectParts" not in s3.get_object_attributes(**wanted)
    marker = s3.delete_object(**where, Key="k")["VersionId"]
    for query, status in (({}, 404), ({"versionId": marker}, 405)):
        reply = ask("GET", path, {"attributes": ""} | query, {"x-amz-object-attributes": "ETag"})
        assert (reply.status, reply.headers["x-amz-delete-marker"]) == (status, "true")


def test_an_error_document_carries_its_request_id(server):
    s3, where = new_bucket(server, versioned=True)
    s3.put_object(**where, Key="gone", Body=b"x")
    s3.delete_object(**where, Key="gone")
    replies = [wire(server)("GET", f"/{where['Bucket']}/{key}") for key in ("absent", "gone")]
    replies.append(fetch("GET", f"{server.url}/{where['Bucket']}"))
    ids = {reply.headers["x-amz-request-id"] for reply in replies}
    assert len(ids) == 3 and {reply.xml.findtext("RequestId") for reply in replies} == ids
    refused = fetch("GET", f"{server.url}/minio/admin/v3/info")
    assert json.loads(refused.body)["RequestId"] == refused.headers["x-amz-request-id"]


def test_a_key_may_have_long_segments(site):
    s3, where = new_bucket(site)
    start = "s" * 245
    keys = [start + "a" * 11, start + "a" * 700, start + "b", start + "c" * 20 + "/in/" + "t" * 300]
    keys += ["s" * 247 + "/", "€" * 100, "€" * 100 + "/", "z" * 1024]
    for key in keys:
        s3.put_object(**where, Key=key, Body=b"" if key.endswith("/") else key.encode() * 2000)
    pages = s3.get_paginator("list_objects_v2").paginate(**where, MaxKeys=2)
    listed = [entry["Key"] for page in pages for entry in page["Contents"]]
    assert listed == sorted(keys, key=str.encode)
    grouped = s3.list_objects_v2(**where, Prefix=start + "c" * 15, Delimiter="/")
    assert grouped["CommonPrefixes"] == [{"Prefix": start + "c" * 20 + "/"}]
    assert outcome(s3.put_object, **where, Key="z" * 1025, Body=b"") == "KeyTooLongError"

    stored = site.drives[0] / where["Bucket"]
    wait_until(lambda: is_on_each_drive(site, where, len(keys)), "the drives")
    shutil.rmtree(stored / f"{start}__XLMORE__")
    site.xlfs("heal", site.address)
    assert is_on_each_drive(site, where, len(keys))
    bucket = site.mnt / where["Bucket"]
    assert keys[1] in os.listdir(bucket) and (bucket / keys[3]).read_text() == keys[3] * 2000
    with open(bucket / keys[0], "a") as file:
        file.write("more")
    assert read(s3, where, keys[0]).endswith(b"amore")
    with pytest.raises(OSError, match="too long"):
        (bucket / ("n" * 256)).touch()
    (bucket / keys[3].split("/")[0]).rename(bucket / "short")
    assert read(s3, where, "short/in/" + "t" * 300) == keys[3].encode() * 2000
    for key in keys_in(s3, where):
        s3.delete_object(**where, Key=key)
    wait_until(lambda: not list(stored.glob("*__XLMORE__")), "the directories to go")

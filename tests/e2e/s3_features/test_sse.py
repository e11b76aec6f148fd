"""SSE-KMS under the site's key, and SSE-C under a client's."""

import hashlib
import json

from browsers import fetch
from harness import ROOT_PASSWORD, ROOT_USER, Site, random_bytes, run, tool
from identities import outcome
from own_keys import OTHER_KEY, OWN_KEY, as_source
from s3_wire import MIB, b64, crc32
from uploads import upload_in_parts

from .clients import keys_in, new_bucket, read

KMS = {"ServerSideEncryption": "aws:kms"}


def test_sse_kms_under_the_sites_key(server):
    s3, where = new_bucket(server)
    data = random_bytes(70000)
    context = b64(json.dumps({"team": "a"}, separators=(",", ":")).encode())
    asked = KMS | {"SSEKMSKeyId": "test", "SSEKMSEncryptionContext": context}
    put = s3.put_object(**where, Key="k", Body=data, **asked)
    got = s3.get_object(**where, Key="k")
    assert got["Body"].read() == data
    for reply in (put, got):
        assert reply["ServerSideEncryption"] == "aws:kms"
        assert reply["SSEKMSKeyId"] == "arn:aws:kms:test"
        assert reply["ETag"] == put["ETag"] != f'"{hashlib.md5(data).hexdigest()}"'
    assert outcome(s3.put_object, **where, Key="x", Body=b"x", **KMS, SSEKMSKeyId="other") != "ok"

    def method(key):
        return s3.head_object(**where, Key=key).get("ServerSideEncryption")

    pieces = [random_bytes(5 * MIB), b"end"]
    upload_in_parts(s3, where | {"Key": "parts"}, dict(enumerate(pieces, 1)), **KMS)
    whole = b"".join(pieces)
    # MinIO cannot read the copy that it makes of an object with a context.
    sources = {"parts": whole} | ({"k": data} if isinstance(server, Site) else {})
    for source, expected in sources.items():
        for wanted in ("aws:kms", "AES256", None):
            how = {"ServerSideEncryption": wanted} if wanted else {}
            s3.copy_object(**where, Key="copy", CopySource=where | {"Key": source}, **how)
            assert (method("copy"), read(s3, where, "copy")) == (wanted, expected)
    server.lab.mc("encrypt", "set", "sse-kms", "test", f"{server.name}/{where['Bucket']}")
    s3.put_object(**where, Key="by-default", Body=data)
    assert method("by-default") == method("parts") == "aws:kms"
    assert keys_in(s3, where) == ["by-default", "copy", "k", "parts"]


def test_sse_c_needs_its_key_for_every_read(server):
    s3, where = new_bucket(server)
    for size in (1, 65536, 65537, 300000):
        data = random_bytes(size, size)
        put = s3.put_object(**where, Key="k", Body=data, ChecksumCRC32=crc32(data), **OWN_KEY)
        got = s3.get_object(**where, Key="k", ChecksumMode="ENABLED", **OWN_KEY)
        assert got["Body"].read() == data and got["ChecksumCRC32"] == crc32(data)
        assert got["SSECustomerKeyMD5"] == put["SSECustomerKeyMD5"]
        assert got["ETag"] == put["ETag"] != f'"{hashlib.md5(data).hexdigest()}"'
    assert read(s3, where, "k", Range="bytes=65530-131080", **OWN_KEY) == data[65530:131081]
    assert s3.list_objects_v2(**where)["Contents"][0]["Size"] == len(data)
    assert outcome(s3.get_object, **where, Key="k") == "InvalidRequest"
    assert outcome(s3.head_object, **where, Key="k") == "400"
    assert outcome(s3.get_object, **where, Key="k", **OTHER_KEY) == "AccessDenied"
    wrong_md5 = OWN_KEY | {"SSECustomerKeyMD5": b64(bytes(16))}
    wrong_md5["SSECustomerKey"] = b64(OWN_KEY["SSECustomerKey"].encode())
    assert outcome(s3.get_object, **where, Key="k", **wrong_md5) == "InvalidArgument"

    pieces = [random_bytes(5 * MIB + 1), b"end"]
    upload_in_parts(s3, where | {"Key": "parts"}, dict(enumerate(pieces, 1)), **OWN_KEY)
    whole = b"".join(pieces)
    assert read(s3, where, "parts", PartNumber=2, **OWN_KEY) == b"end"
    source = {"CopySource": where | {"Key": "parts"}}
    assert outcome(s3.copy_object, **where, Key="plain", **source) != "ok"
    s3.copy_object(**where, Key="plain", **source, **as_source(OWN_KEY))
    s3.copy_object(**where, Key="parts", **source, **as_source(OWN_KEY), **OTHER_KEY)
    assert read(s3, where, "plain") == read(s3, where, "parts", **OTHER_KEY) == whole
    assert outcome(s3.get_object, **where, Key="parts", **OWN_KEY) == "AccessDenied"
    assert outcome(s3.get_object, **where, Key="plain", **OWN_KEY) == "InvalidRequest"

    upload = where | {"Key": "copied"}
    upload["UploadId"] = s3.create_multipart_upload(**upload, **OWN_KEY)["UploadId"]
    for key in ({}, OTHER_KEY):
        assert outcome(server.s3().upload_part, **upload, PartNumber=1, Body=b"x", **key) != "ok"
    keys = OWN_KEY | as_source(OTHER_KEY)
    copied = s3.upload_part_copy(**upload, PartNumber=1, **source, **keys)["CopyPartResult"]
    parts = {"Parts": [{"PartNumber": 1, "ETag": copied["ETag"]}]}
    s3.complete_multipart_upload(**upload, MultipartUpload=parts)
    assert read(s3, where, "copied", **OWN_KEY) == whole


RECENT_BOTO3 = """
import io, os, sys, boto3
s3 = boto3.client("s3", endpoint_url=sys.argv[1], verify=os.environ["SSL_CERT_FILE"])
data, key = os.urandom(9 << 20), {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
s3.upload_fileobj(io.BytesIO(data), sys.argv[2], "k", key)
got = s3.get_object(Bucket=sys.argv[2], Key="k", **key)
assert got["Body"].read() == data and got["ChecksumCRC32"].endswith("-2")
print(s3.generate_presigned_url("get_object", {"Bucket": sys.argv[2], "Key": "k"} | key))
"""


def test_a_recent_boto3_sends_checksums_with_sse_c(site):
    keys = {"AWS_ACCESS_KEY_ID": ROOT_USER, "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD}
    bucket = new_bucket(site)[1]["Bucket"]
    url = run(tool("python3"), "-c", RECENT_BOTO3, site.url, bucket, env=keys).stdout.strip()
    assert len(fetch("GET", url).body) == 9 * MIB

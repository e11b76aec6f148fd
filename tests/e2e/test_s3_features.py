"""Presigned URLs, forms, CORS, SSE-KMS, SSE-C and the rarer calls of S3 and of `mc admin`.

A test that takes `server` runs on real MinIO too. All share one site and one MinIO.
"""

import base64
import hashlib
import json
import os
import shutil
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qs, quote, urlsplit

import boto3
import pytest
from botocore.config import Config

from browsers import fetch, form_body, post_form
from disks import flip_a_byte
from harness import ROOT_PASSWORD, ROOT_USER, Lab, Site, random_bytes, run, tool, wait_until
from identities import SECRET, add_user, assume_role, outcome, policy, statement
from own_keys import OTHER_KEY, OWN_KEY, as_source, site_with_tls, upload_in_parts
from s3_wire import MASTER_KEY, MIB, Upload, Wire, b64, crc32, element

PAGE = "https://app.example"
KMS = {"ServerSideEncryption": "aws:kms"}


@pytest.fixture(scope="module")
def servers():
    with Lab(600) as lab:
        minio = lab.minio(tls=True)
        site = site_with_tls(lab, "a", minio.directory / "certs")
        for server in (site, minio):
            server.env["MINIO_KMS_SECRET_KEY"] = MASTER_KEY
        yield {"xlfs": site.start(), "minio": minio.start()}


@pytest.fixture
def site(servers):
    return servers["xlfs"]


@pytest.fixture(params=["xlfs", "minio"])
def server(servers, request):
    return servers[request.param]


def new_bucket(server, versioned=False):
    """Gives the client, and the arguments that name the bucket."""
    s3, where = server.s3(), {"Bucket": f"b-{uuid.uuid4().hex[:12]}"}
    s3.create_bucket(**where)
    if versioned:
        s3.put_bucket_versioning(**where, VersioningConfiguration={"Status": "Enabled"})
    return s3, where


def as_it_comes(server, key=ROOT_USER, secret=ROOT_PASSWORD, token=None):
    """boto3 with only an endpoint and keys, which presigns with SigV2."""
    session = boto3.Session(key, secret, token)
    return session.client("s3", endpoint_url=server.url, config=Config(proxies={}))


def wire(server):
    return Wire(server.port, is_secure=True)


def read(s3, where, key, **more):
    return s3.get_object(**where, Key=key, **more)["Body"].read()


def keys_in(s3, where):
    return [entry["Key"] for entry in s3.list_objects_v2(**where).get("Contents", [])]


def open_to_all(s3, where, actions="s3:GetObject", **more):
    grant = statement("Allow", actions, where["Bucket"] + "/*", Principal="*", **more)
    s3.put_bucket_policy(**where, Policy=policy(grant))


def test_sigv2_urls_allow_what_was_signed_and_nothing_else(server):
    s3, where = new_bucket(server, versioned=True)
    key, sign = "a b/ü+&?.txt", as_it_comes(server).generate_presigned_url
    put, get = (sign(call, where | {"Key": key}) for call in ("put_object", "get_object"))
    assert "AWSAccessKeyId=" in get
    first = fetch("PUT", put, body=b"one").headers["x-amz-version-id"]
    assert fetch("PUT", put, body=b"two").status == 200
    assert fetch("GET", get, {"Range": "bytes=1-"}).body == b"wo"
    named = {"Key": key, "VersionId": first, "ResponseContentDisposition": "inline; filename=a"}
    old = fetch("GET", sign("get_object", where | named))
    assert (old.body, old.headers["content-disposition"]) == (b"one", "inline; filename=a")

    for method, url, headers in [
        ("DELETE", get, {}),
        ("GET", get.replace(".txt", ".bin"), {}),
        ("GET", get.replace("Expires=", "Expires=1"), {}),
        ("GET", f"{get}&versionId={first}", {}),
        ("PUT", put, {"x-amz-copy-source": f"{where['Bucket']}/other"}),
        ("PUT", put, {"Content-Type": "text/html"}),
    ]:
        assert fetch(method, url, headers).code == "SignatureDoesNotMatch", (method, url)
    assert fetch("GET", sign("get_object", where | {"Key": key}, -5)).code == "AccessDenied"
    assert read(s3, where, key) == b"two"


def test_sigv2_urls_carry_headers_tokens_and_parts_and_obey_policies(site):
    s3, where = new_bucket(site)
    sign, at = as_it_comes(site).generate_presigned_url, where | {"Key": "k"}
    put = sign("put_object", at | {"ContentType": "text/plain", "Metadata": {"colour": "red"}})
    assert fetch("PUT", put, {"Content-Type": "text/plain"}, b"x").status == 200
    assert s3.head_object(**at)["Metadata"] == {"colour": "red"}
    assert fetch("PUT", put.replace("=red", "=blue")).code == "SignatureDoesNotMatch"
    assert fetch("PUT", put + "&legal-hold").code == "SignatureDoesNotMatch"
    assert fetch("PUT", put, {"x-xlfs-continues": "other"}).code == "AccessDenied"
    assert fetch("GET", sign("list_objects", where)).xml.findtext("Contents/Key") == "k"
    upload = at | {"UploadId": s3.create_multipart_upload(**at)["UploadId"]}
    assert fetch("PUT", sign("upload_part", upload | {"PartNumber": 1}), body=b"p").status == 200
    named = at | {"VersionId": "null", "ResponseExpires": "Sun, 01 Jan 2090 00:00:00 GMT"}
    swallowing = sign("get_object", named).replace("versionId=null&", "")
    swallowing = swallowing.replace("GMT", "GMT" + quote("&versionId=null"))
    assert fetch("GET", swallowing).code == "SignatureDoesNotMatch"

    reader = statement("Allow", "s3:GetObject", "*")
    only_v4 = {"StringNotEquals": {"s3:signatureversion": "AWS4-HMAC-SHA256"}}
    add_user(site.lab, site, "modern", reader, statement("Deny", "s3:*", "*", Condition=only_v4))
    old = as_it_comes(site, "modern", SECRET).generate_presigned_url("get_object", at)
    new = site.s3("modern", SECRET).generate_presigned_url("get_object", at)
    assert (fetch("GET", old).status, fetch("GET", new).status) == (403, 200)
    temporary = as_it_comes(site, *assume_role(site, ROOT_USER, ROOT_PASSWORD))
    assert fetch("GET", temporary.generate_presigned_url("get_object", at)).body == b"x"
    assert post_form(temporary.generate_presigned_post(**at), b"y").status == 204


@pytest.mark.parametrize("version", ["SigV2", "SigV4"])
def test_a_form_uploads_what_its_policy_allows(server, version):
    s3, where = new_bucket(server)
    sign = (as_it_comes(server) if version == "SigV2" else s3).generate_presigned_post
    fields = {"Content-Type": "image/png", "x-amz-meta-by": "ann", "success_action_status": "201"}
    conditions = [["starts-with", "$Content-Type", "image/"], ["content-length-range", 2, MIB]]
    conditions += [{"x-amz-meta-by": "ann"}, {"success_action_status": "201"}]
    form = sign(**where, Key="up/${filename}", Fields=fields, Conditions=conditions)
    data = random_bytes(MIB)
    reply = post_form(form, data, "cat ü.png")
    assert (reply.status, reply.xml.findtext("Key")) == (201, "up/cat ü.png")
    got = s3.get_object(**where, Key="up/cat ü.png")
    assert got["Body"].read() == data and got["ETag"] == f'"{hashlib.md5(data).hexdigest()}"'
    assert (got["ContentType"], got["Metadata"]) == ("image/png", {"by": "ann"})

    signature = "signature" if version == "SigV2" else "x-amz-signature"
    for changed in [
        {"key": "elsewhere"},
        {"Content-Type": "text/html"},
        {"x-amz-meta-by": "bob"},
        {signature: form["fields"][signature][::-1]},
    ]:
        assert post_form(form, b"data", **changed).status == 403, changed
    assert post_form(form, data + b"!").code == "EntityTooLarge"
    assert post_form(form, b"x").code == "EntityTooSmall"
    assert post_form(sign(**where, Key="late", ExpiresIn=-5), b"data").status == 403
    assert keys_in(s3, where) == ["up/cat ü.png"]


def test_a_form_is_judged_and_stored_as_a_put_is(site):
    s3, where = new_bucket(site)

    def form(client=s3, **fields):
        conditions = [{name: value} for name, value in fields.items()]
        return client.generate_presigned_post(
            **where, Key="k", Fields=fields, Conditions=conditions
        )

    # Around the sizes at which a body is held in memory, or gets a second part.
    for size in (0, 65535, 300000, 16 * MIB, 16 * MIB + 1):
        data = (b"\r\n--boundar" + random_bytes(size, size))[:size]
        assert post_form(form(), data).status == 204
        assert read(s3, where, "k") == data, size
    tags = element("Tagging", element("TagSet", "<Tag><Key>a</Key><Value>b</Value></Tag>"))
    done = post_form(form(tagging=tags, success_action_redirect=f"{PAGE}/done?a=b"), b"kept")
    assert done.status == 303
    assert parse_qs(urlsplit(done.headers["location"]).query)["key"] == ["k"]
    assert s3.get_object_tagging(**where, Key="k")["TagSet"] == [{"Key": "a", "Value": "b"}]

    reader = add_user(site.lab, site, "reader", statement("Allow", "s3:GetObject", "*"))
    anonymous = {"url": form()["url"], "fields": {"key": "k"}}
    elsewhere = form() | {"url": f"{site.url}/{new_bucket(site)[1]['Bucket']}"}
    for refused, more, code in [
        (form(), {"x-amz-meta-extra": "1"}, "AccessDenied"),
        (form(reader), {}, "AccessDenied"),
        (anonymous, {}, "AccessDenied"),
        (elsewhere, {}, "AccessDenied"),
        (form(acl="public-read"), {}, "NotImplemented"),
        (form(**{"x-amz-copy-source": "a/b"}), {}, "NotImplemented"),
        (form(**{"x-amz-checksum-crc32": crc32(b"other")}), {}, "BadDigest"),
        (form(**{"x-amz-meta-a": "b\r\nSet-Cookie: c"}), {}, "InvalidArgument"),
        (form(success_action_redirect="javascript:alert(1)"), {}, "InvalidArgument"),
    ]:
        assert post_form(refused, b"data", **more).code == code, (refused, more)
    headers, body = form_body(form()["fields"], b"data", "name")
    late = b'\r\nContent-Disposition: form-data; name="x-amz-acl"\r\n\r\nprivate\r\n--boundary--'
    assert fetch("POST", form()["url"], headers, body[:-10]).code == "MalformedPOSTRequest"
    assert fetch("POST", form()["url"], headers, body[:-4] + late).code == "InvalidArgument"
    assert read(s3, where, "k") == b"kept"
    open_to_all(s3, where, "s3:PutObject", Condition={"StringLike": {"aws:Referer": f"{PAGE}/*"}})
    headers, body = form_body({"key": "k"}, b"from anybody", "name")
    assert fetch("POST", anonymous["url"], headers, body).status == 403
    assert fetch("POST", anonymous["url"], headers | {"Referer": f"{PAGE}/"}, body).status == 204


def preflight(url, method, origin=PAGE, headers="content-type"):
    asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": headers}
    return fetch("OPTIONS", url, {"Origin": origin} | asked)


def lets_in(reply, origin=PAGE):
    return reply.headers.get("access-control-allow-origin") in (origin, "*")


def test_a_page_may_use_a_presigned_url_unless_the_site_names_other_origins(server):
    s3, where = new_bucket(server)
    url = s3.generate_presigned_url("put_object", where | {"Key": "k"})
    asked = preflight(url, "PUT")
    assert asked.status < 300 and lets_in(asked)
    assert "PUT" in asked.headers["access-control-allow-methods"]
    assert asked.headers["access-control-allow-headers"].lower() == "content-type"
    done = fetch("PUT", url, {"Origin": PAGE}, b"data")
    assert lets_in(done) and "etag" in done.headers["access-control-expose-headers"].lower()

    setting = ("admin", "config", "set", server.name, "api")
    server.lab.mc(*setting, "cors_allow_origin=https://*.example,https://b.test")
    try:
        assert lets_in(preflight(url, "PUT"))
        assert not lets_in(preflight(url, "PUT", "https://evil.test"), "https://evil.test")
    finally:
        server.lab.mc("admin", "config", "reset", server.name, "api", "cors_allow_origin")


def test_a_buckets_cors_rules_decide_and_a_public_bucket_needs_them(site):
    s3, where = new_bucket(site)
    s3.put_object(**where, Key="k", Body=b"public")
    open_to_all(s3, where)
    bare = f"{site.url}/{where['Bucket']}/k"
    signed = s3.generate_presigned_url("get_object", where | {"Key": "k"})
    assert lets_in(fetch("GET", signed, {"Origin": PAGE})) and lets_in(preflight(signed, "GET"))
    assert not lets_in(fetch("GET", bare, {"Origin": PAGE}))
    assert preflight(bare, "PUT").code == "AccessForbidden"
    assert not lets_in(fetch("GET", f"{site.url}/minio/admin/v3/info", {"Origin": PAGE}))

    assert outcome(s3.get_bucket_cors, **where) == "NoSuchCORSConfiguration"
    rule = {"AllowedOrigins": ["https://*.example"], "AllowedMethods": ["GET", "PUT"]}
    rule |= {"AllowedHeaders": ["x-amz-*"], "ExposeHeaders": ["ETag"], "MaxAgeSeconds": 60}
    s3.put_bucket_cors(**where, CORSConfiguration={"CORSRules": [rule]})
    assert s3.get_bucket_cors(**where)["CORSRules"] == [rule]
    asked = preflight(bare, "PUT", headers="X-Amz-Meta-A, x-amz-date")
    assert asked.headers["access-control-allow-origin"] == PAGE
    assert asked.headers["access-control-max-age"] == "60"
    got = fetch("GET", bare, {"Origin": PAGE})
    assert lets_in(got) and got.headers["access-control-expose-headers"] == "ETag"
    assert "Origin" in fetch("GET", bare).headers["vary"]
    for method, origin, headers in [
        ("DELETE", PAGE, ""),
        ("PUT", "https://app.example.evil.test", ""),
        ("PUT", PAGE, "content-type"),
    ]:
        assert preflight(signed, method, origin, headers).code == "AccessForbidden"
    for wrong in ({"AllowedMethods": ["PATCH"]}, {"AllowedOrigins": ["*a*"]}):
        rules = {"CORSRules": [rule | wrong]}
        assert outcome(s3.put_bucket_cors, **where, CORSConfiguration=rules) == "InvalidRequest"
    target = f"a/{where['Bucket']}"
    rules = site.lab.mc("cors", "get", target).stdout
    (site.directory / "cors.xml").write_text(rules.replace(">60<", ">90<"))
    site.lab.mc("cors", "set", target, site.directory / "cors.xml")
    assert s3.get_bucket_cors(**where)["CORSRules"] == [rule | {"MaxAgeSeconds": 90}]
    site.lab.mc("cors", "remove", target)
    assert not lets_in(fetch("GET", bare, {"Origin": PAGE}))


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

    whole = upload_in_parts(s3, where | {"Key": "parts"}, [random_bytes(5 * MIB), b"end"], KMS)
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
    whole = upload_in_parts(s3, where | {"Key": "parts"}, pieces, OWN_KEY)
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
    upload_in_parts(s3, where | {"Key": "k"}, [pieces[0], b""], {})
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


def test_excluded_prefixes_keep_no_versions(server):
    s3, where = new_bucket(server, versioned=True)
    target = f"{server.name}/{where['Bucket']}"
    s3.put_object(**where, Key="tmp/old", Body=b"before")
    server.lab.mc("version", "enable", target, "--excluded-prefixes", "tmp/,*/_temporary")
    shown = json.loads(server.lab.mc("version", "info", target, "--json").stdout)["versioning"]
    assert shown["ExcludedPrefixes"] == ["tmp/", "*/_temporary"]
    for key in ("kept", "tmp/old", "tmp/new", "a/b/_temporary/0", "tmp/gone"):
        for body in (b"1", b"2"):
            put = s3.put_object(**where, Key=key, Body=body)
            assert ("VersionId" in put) == (key == "kept")
    s3.delete_object(**where, Key="tmp/gone")
    listing = s3.list_object_versions(**where)
    assert "DeleteMarkers" not in listing
    assert [(one["Key"], one["VersionId"] == "null") for one in listing["Versions"]] == [
        ("a/b/_temporary/0", True),
        ("kept", False),
        ("kept", False),
        ("tmp/new", True),
        ("tmp/old", True),
        ("tmp/old", False),
    ]


def test_the_past_of_an_excluded_key_is_an_error_and_never_another_state(site):
    s3, where = new_bucket(site, versioned=True)
    name = where["Bucket"]
    first = s3.put_object(**where, Key="tmp/old", Body=b"before")["VersionId"]
    site.lab.mc("version", "enable", f"a/{name}", "--excluded-prefixes", "tmp/")
    paths = ("kept", "tmp/old", "tmp/replaced", "tmp/gone")
    for path in paths:
        (site.mnt / name / path).write_text("then")
    site.sync()
    then = site.mnt / ".at" / datetime.now(UTC).isoformat().replace("+00:00", "Z") / name
    for path in paths[:-1]:
        (site.mnt / name / path).write_text("now")
    (site.mnt / name / "tmp/gone").unlink()
    site.sync()
    assert len(site.versions(site.mnt / name / "tmp/replaced")) == 1
    assert (then / "kept").read_text() == "then"
    for path in paths[1:]:
        with pytest.raises(OSError, match="Input/output"):
            (then / path).read_text()
    site.xlfs("restore", site.mnt / name / "tmp/old", first)
    assert read(s3, where, "tmp/old", VersionId="null") == b"now"
    (site.mnt / name / "tmp/old").unlink()
    assert keys_in(s3, where) == ["kept", "tmp/", "tmp/replaced"]


def is_on_each_drive(server, where, key_count):
    found = (list((drive / where["Bucket"]).rglob("xl.meta")) for drive in server.drives)
    return all(len(files) == key_count for files in found)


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


def test_mc_admin_trace_shows_calls_and_no_secrets(server):
    s3, where = new_bucket(server)
    lab, logs = server.lab, {}
    alias = {"MC_HOST_traced": server.alias(ROOT_USER, ROOT_PASSWORD)}
    for name, flags in (("all", ["--verbose"]), ("errors", ["--errors"])):
        log = lab.directory / f"{server.name}-{name}.trace"
        words = ["--config-dir", lab.directory / "mc", "admin", "trace", "--json", *flags, "traced"]
        logs[name] = log, lab.spawn(tool("mc"), *words, log=log, env=alias)

    def traced(name, operation):
        lines = logs[name][0].read_text().split("\n")[:-1]
        return [call for call in map(json.loads, lines) if call["api"] == f"s3.{operation}"]

    def are_listening():
        outcome(s3.head_object, **where, Key="absent")
        return traced("all", "HeadObject") and traced("errors", "HeadObject")

    wait_until(are_listening, "both traces", interval=0.1)
    url = as_it_comes(server).generate_presigned_url("get_object", where | {"Key": "k"})
    s3.put_object(**where, Key="k", Body=b"data", **OWN_KEY)
    assert fetch("GET", url).status == 400
    wait_until(lambda: traced("all", "GetObject") and traced("errors", "GetObject"), "the GET")
    for _, process in logs.values():
        process.terminate()
    (put,) = traced("all", "PutObject")
    assert (put["path"], put["response"]["statusCode"]) == (f"/{where['Bucket']}/k", 200)
    assert traced("errors", "PutObject") == []
    if isinstance(server, Site):
        text = logs["all"][0].read_text()
        signature = urlsplit(url).query.split("Signature=")[1].split("&")[0]
        for secret in (b64(OWN_KEY["SSECustomerKey"].encode()), signature, "SignedHeaders"):
            assert secret not in text


def test_mc_admin_trace_shows_the_calls_of_administrators_apart(site):
    lab, log = site.lab, site.directory / "internal.trace"
    words = ["--config-dir", lab.directory / "mc", "admin", "trace", "--call", "internal", "traced"]
    alias = {"MC_HOST_traced": site.alias(ROOT_USER, ROOT_PASSWORD)}
    process, s3 = lab.spawn(tool("mc"), *words, log=log, env=alias), site.s3()

    def is_traced():
        s3.list_buckets()
        lab.mc("admin", "info", "a")
        return "/minio/admin/v3/info" in log.read_text()

    wait_until(is_traced, "the trace")
    process.terminate()
    assert "ListBuckets" not in log.read_text()


def test_mc_admin_heal_mends_and_says_what_it_mended(server):
    s3, where = new_bucket(server)
    data, name = random_bytes(2 * MIB), where["Bucket"]
    for key in ("in/missing", "in/rotten", "in/sound", "out"):
        s3.put_object(**where, Key=key, Body=data)
    wait_until(lambda: is_on_each_drive(server, where, 4), "the drives")
    shutil.rmtree(server.drives[1] / name / "in/missing")
    (rotten,) = (server.drives[2] / name / "in/rotten").glob("*/part.1")
    sound_bytes = rotten.read_bytes()
    flip_a_byte(rotten)

    def heal(*words):
        lines = server.lab.mc("admin", "heal", "--json", *words).stdout.splitlines()
        return [json.loads(line) for line in lines]

    *items, summary = heal("--recursive", "--scan", "deep", f"{server.name}/{name}/in")
    online = {
        item["name"].partition("/")[2]: (item["before"]["online"], item["after"]["online"])
        for item in items
        if item["type"] == "object"
    }
    assert online == {"in/missing": (3, 4), "in/rotten": (3, 4), "in/sound": (4, 4)}
    assert (summary["objects_scanned"], summary["objects_healed"]) == (3, 2)
    assert rotten.read_bytes() == sound_bytes
    assert (server.drives[1] / name / "in/missing/xl.meta").exists()
    assert "No active healing" in server.lab.mc("admin", "heal", server.name).stdout
    if not isinstance(server, Site):
        return
    for drive in server.drives:
        flip_a_byte(*(drive / name / "out").glob("*/part.1"))
    items = heal("--recursive", "--scan", "deep", f"a/{name}/out")
    assert [item["after"]["color"] for item in items if item["type"] == "object"] == ["grey"]
    s3.delete_object(**where, Key="out")
    assert heal("--recursive", "--force", "a")[-1]["objects_scanned"] >= 3
    refused = server.lab.mc("admin", "heal", "--dry-run", f"a/{name}", check=False)
    assert "dry run" in refused.stderr

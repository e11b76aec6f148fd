"""What MinIO cannot be the judge of: restarts, shared drives, rights and limits."""

import json
import socket

from harness import random_bytes
from identities import SECRET, add_user, statement
from s3_wire import MASTER_KEY, MIB, Upload, Wire, crc32, element, sha256, tagging

CHECKED = {"x-amz-checksum-mode": "ENABLED"}
LOCKED = {"x-amz-bucket-object-lock-enabled": "true"}
BYPASS = {"x-amz-bypass-governance-retention": "true"}
SSE = {"x-amz-server-side-encryption": "AES256"}
PARTS = [random_bytes(5 * MIB, 1), random_bytes(MIB + 1, 2)]


def retention(mode, year):
    until = element("RetainUntilDate", f"{year}-01-01T00:00:00Z")
    return element("Retention", element("Mode", mode), until)


def test_an_upload_survives_a_crash_and_leaves_nothing_behind(site):
    s3 = Wire(site.port)
    s3("PUT", "/bkt")
    upload = Upload(s3, "/bkt/k", {"x-amz-checksum-algorithm": "CRC32", "x-amz-tagging": "a=b"})
    aborted = Upload(s3, "/bkt/aborted")
    for data in (b"replaced", PARTS[0]):
        upload.send(1, data)
        aborted.send(1, data)
    site.kill()
    site.start()
    listed = s3("GET", "/bkt", "uploads").xml
    assert [key.text for key in listed.iterfind("Upload/Key")] == ["aborted", "k"]
    assert s3("GET", "/bkt/k", upload.query).xml.findtext("Part/ChecksumCRC32") == crc32(PARTS[0])
    upload.send(2, PARTS[1])
    site.restart()
    assert upload.complete().status == 200
    assert s3("DELETE", "/bkt/aborted", aborted.query).status == 204
    got = s3("GET", "/bkt/k", {}, CHECKED)
    assert got.body == b"".join(PARTS) and got.headers["x-amz-tagging-count"] == "1"
    assert got.headers["x-amz-checksum-crc32"].endswith("-2")

    orphan = Upload(s3, "/bkt/orphan")
    assert s3("DELETE", "/bkt", {}, {"x-minio-force-delete": "true"}).status == 204
    s3("PUT", "/bkt")
    assert s3("GET", "/bkt/orphan", orphan.query).code == "NoSuchUpload"
    site.stop()
    assert not list(site.drives[0].glob(".minio.sys/xlfs/uploads/**/part.*"))


def test_an_option_that_would_be_passed_over_is_refused(site):
    s3 = Wire(site.port)
    region = element("LocationConstraint", "eu-west-1")
    tags = element("Tags", element("Tag", element("Key", "a"), element("Value", "b")))
    refused = s3("PUT", "/bkt", body=element("CreateBucketConfiguration", region, tags))
    assert refused.code == "NotImplemented"
    assert s3("PUT", "/bkt", body=element("CreateBucketConfiguration", region)).status == 200

    s3("PUT", "/bkt/k", body=b"data")
    ranged = {"x-amz-copy-source": "bkt/k", "x-amz-copy-source-range": "bytes=0-1"}
    assert s3("PUT", "/bkt/copy", {}, ranged).code == "NotImplemented"
    assert s3("GET", "/bkt/copy").code == "NoSuchKey"

    query = Upload(s3, "/bkt/parts").query | {"part-number-marker": "x"}
    assert s3("GET", "/bkt/parts", query).code == "InvalidArgument"


def test_checksums_tags_and_locks_pass_between_minio_and_xlfs_on_the_drives(lab):
    def write(s3, name):
        s3("PUT", f"/{name}", {}, LOCKED)
        headers = {"x-amz-checksum-sha256": sha256(b"data"), "x-amz-tagging": "a=x%20y"}
        s3("PUT", f"/{name}/whole", {}, headers, b"data")
        s3("PUT", f"/{name}/whole", "retention", body=retention("COMPLIANCE", 2080))
        s3("PUT", f"/{name}/whole", "legal-hold", body=element("LegalHold", "<Status>ON</Status>"))
        for kind in ("COMPOSITE", "FULL_OBJECT"):
            scheme = {"x-amz-checksum-algorithm": "CRC32", "x-amz-checksum-type": kind}
            upload = Upload(s3, f"/{name}/{kind}", scheme)
            for number, data in enumerate(PARTS, 1):
                upload.send(number, data, {"x-amz-checksum-crc32": crc32(data)})
            whole = {"x-amz-checksum-crc32": crc32(b"".join(PARTS)), "x-amz-checksum-type": kind}
            assert upload.complete(whole if kind == "FULL_OBJECT" else {}).status == 200

    def read(s3, name):
        wanted = ("x-amz-checksum-crc", "x-amz-checksum-sha", "x-amz-object-lock", "x-amz-tagging")
        replies = [s3("HEAD", f"/{name}/whole", {}, CHECKED)]
        for kind in ("COMPOSITE", "FULL_OBJECT"):
            replies += [
                s3("HEAD", f"/{name}/{kind}", it, CHECKED) for it in ({}, {"partNumber": 2})
            ]
        return [{k: v for k, v in it.headers.items() if k.startswith(wanted)} for it in replies]

    site = lab.site(mount=False).start()
    write(Wire(site.port), "ours")
    site.stop()
    minio = lab.minio(drives=site).start()
    write(Wire(minio.port), "theirs")
    expected = read(Wire(minio.port), "theirs")
    assert [len(headers) for headers in expected] == [5, 1, 1, 1, 1]
    assert read(Wire(minio.port), "ours") == expected
    minio.stop()
    site.start()
    assert read(Wire(site.port), "theirs") == expected


def test_no_encrypted_upload_leaves_plain_bytes_on_the_drives(lab):
    site = lab.site(mount=False)
    site.env["MINIO_KMS_SECRET_KEY"] = MASTER_KEY
    s3 = Wire(site.start().port)
    s3("PUT", "/bkt")
    secret = b"top secret! " * (MIB // 2)
    upload = Upload(s3, "/bkt/parts", SSE | {"x-amz-checksum-algorithm": "CRC32"})
    upload.send(1, secret)
    site.restart()
    upload.send(3, secret[:100])
    replies = [
        upload.complete(),
        s3("PUT", "/bkt/whole", {}, SSE | {"x-amz-checksum-crc32": crc32(secret)}, secret),
        s3("PUT", "/bkt/copy", {}, SSE | {"x-amz-copy-source": "bkt/whole"}),
        s3(
            "PUT",
            "/bkt/copy",
            {},
            {"x-amz-copy-source": "bkt/copy", "x-amz-metadata-directive": "REPLACE"},
        ),
        s3("HEAD", "/bkt/copy"),
    ]
    assert all(SSE.items() <= reply.headers.items() for reply in replies)
    site.stop()
    for drive in site.drives:
        assert not [it for it in drive.rglob("*") if it.is_file() and b"secret!" in it.read_bytes()]

    minio = lab.minio(drives=site)
    minio.env["MINIO_KMS_SECRET_KEY"] = MASTER_KEY
    theirs = Wire(minio.start().port)
    assert theirs("GET", "/bkt/parts").body == secret + secret[:100]
    copy = theirs("GET", "/bkt/copy", {}, CHECKED)
    assert copy.body == secret and copy.headers["x-amz-checksum-crc32"] == crc32(secret)


def test_retention_and_holds_bind_even_root(site):
    s3 = Wire(site.port)
    s3("PUT", "/bkt", {}, LOCKED)
    governed, compliant, free = (
        {"versionId": s3("PUT", "/bkt/k", body=b"data").headers["x-amz-version-id"]}
        for _ in range(3)
    )

    def retain(version, mode, year, headers=None):
        body = retention(mode, year)
        return s3("PUT", "/bkt/k", {"retention": ""} | version, headers, body).status

    def hold(version, status):
        body = element("LegalHold", element("Status", status))
        assert s3("PUT", "/bkt/k", {"legal-hold": ""} | version, {}, body).status == 200

    assert retain(governed, "GOVERNANCE", 2080) == retain(compliant, "COMPLIANCE", 2080) == 200
    assert retain(governed, "GOVERNANCE", 2070) == 400
    assert retain(governed, "GOVERNANCE", 2070, BYPASS) == 200
    assert retain(compliant, "COMPLIANCE", 2070, BYPASS) == 400
    assert retain(compliant, "GOVERNANCE", 2090, BYPASS) == 400
    assert retain(compliant, "COMPLIANCE", 2090) == 200

    entries = [
        element("Object", element("Key", "k"), element("VersionId", version["versionId"]))
        for version in (governed, compliant, free)
    ]
    outcome = s3("POST", "/bkt", "delete", body=element("Delete", *entries)).xml
    assert [entry.tag for entry in outcome] == ["Error", "Error", "Deleted"]
    assert s3("DELETE", "/bkt", {}, {"x-minio-force-delete": "true"}).status == 405
    assert s3("DELETE", "/bkt/k", compliant, BYPASS).status == 400
    hold(governed, "ON")
    assert s3("DELETE", "/bkt/k", governed, BYPASS).status == 400
    hold(governed, "OFF")
    assert s3("DELETE", "/bkt/k", governed, BYPASS).status == 204
    assert len(s3("GET", "/bkt", "versions").xml.findall("Version")) == 1


def test_conditions_and_new_checksums_on_copies_and_deletes(site):
    s3 = Wire(site.port)
    s3("PUT", "/bkt")
    etag = s3("PUT", "/bkt/k", {}, {"x-amz-checksum-crc32": crc32(b"data")}, b"data").headers[
        "etag"
    ]
    source = {"x-amz-copy-source": "bkt/k"}
    assert s3("PUT", "/bkt/k", {}, source).code == "InvalidRequest"
    assert s3("PUT", "/bkt/copy", {}, source | {"x-amz-checksum-algorithm": "SHA256"}).status == 200
    assert s3("HEAD", "/bkt/copy", {}, CHECKED).headers["x-amz-checksum-sha256"] == sha256(b"data")
    assert s3("PUT", "/bkt/copy", {}, source | {"if-none-match": "*"}).status == 412
    assert s3("PUT", "/bkt/absent", {}, {"if-match": etag}).code == "NoSuchKey"
    upload = Upload(s3, "/bkt/k")
    upload.send(1, b"other")
    assert upload.complete({"if-none-match": "*"}).status == 412
    assert s3("DELETE", "/bkt/k", {}, {"if-match": '"other"'}).status == 412
    assert s3("GET", "/bkt/k").body == b"data"
    assert s3("DELETE", "/bkt/k", {}, {"if-match": etag}).status == 204
    assert upload.complete({"if-none-match": "*"}).status == 200


def test_a_request_needs_a_right_for_each_thing_that_it_does(lab, site):
    root, user = Wire(site.port), Wire(site.port, "user", "user-secret")
    for bucket in ("bkt", "hidden"):
        root("PUT", f"/{bucket}", {}, LOCKED)
    lock = {
        "x-amz-object-lock-mode": "GOVERNANCE",
        "x-amz-object-lock-retain-until-date": "2080-01-01T00:00:00Z",
    }
    root("PUT", "/hidden/k", body=b"secret")
    version = {"versionId": root("PUT", "/bkt/mine/k", {}, lock).headers["x-amz-version-id"]}
    statements = [
        (
            ["s3:PutObject", "s3:GetObject", "s3:DeleteObject", "s3:DeleteObjectVersion"],
            "bkt/mine/*",
        ),
        (["s3:ListBucket"], "bkt"),
    ]
    policy = [
        {"Effect": "Allow", "Action": actions, "Resource": f"arn:aws:s3:::{resource}"}
        for actions, resource in statements
    ]
    (lab.directory / "policy").write_text(
        json.dumps({"Version": "2012-10-17", "Statement": policy})
    )
    lab.mc("admin", "user", "add", "a", "user", "user-secret")
    lab.mc("admin", "policy", "create", "a", "mine", lab.directory / "policy")
    lab.mc("admin", "policy", "attach", "a", "mine", "--user", "user")

    assert [name.text for name in user("GET", "/").xml.iter("Name")] == ["bkt"]
    assert user("PUT", "/bkt/mine/copy", {}, {"x-amz-copy-source": "bkt/mine/k"}).status == 200
    for headers in (
        {"x-amz-copy-source": "hidden/k"},
        {"x-amz-tagging": "a=b"},
        {"x-amz-object-lock-legal-hold": "ON"},
        {"x-amz-replication-status": "REPLICA"},
        lock,
    ):
        assert user("PUT", "/bkt/mine/new", {}, headers).status == 403, headers
    upload = Upload(user, "/bkt/mine/new")
    copying = {"x-amz-copy-source": "hidden/k"}
    assert user("PUT", "/bkt/mine/new", upload.query | {"partNumber": 1}, copying).status == 403
    assert user("PUT", "/bkt/mine/k", "tagging", body=tagging(a="b")).status == 403
    assert user("PUT", "/bkt/mine/k", "retention", BYPASS, element("Retention")).status == 403
    assert "x-amz-object-lock-mode" not in user("HEAD", "/bkt/mine/k").headers
    assert user("DELETE", "/bkt/mine/k", version, BYPASS).code == "InvalidRequest"
    entries = [element("Object", element("Key", key)) for key in ("mine/copy", "theirs")]
    outcome = user("POST", "/bkt", "delete", body=element("Delete", *entries)).xml
    assert [entry.findtext("Code") for entry in outcome] == [None, "AccessDenied"]


def test_past_a_limit_comes_an_s3_error(site):
    s3 = Wire(site.port)
    s3("PUT", "/bkt")
    s3("PUT", "/bkt/k")
    one = element("Object", element("Key", "k"))
    deep = "<a>" * 100_000 + "</a>" * 100_000
    bomb = '<!DOCTYPE d [<!ENTITY a "k">]>' + element("Delete", one.replace(">k<", ">&a;<"))
    assert s3("POST", "/bkt", "delete", body=bomb).xml.findtext("Deleted/Key") == "&a;"
    upload = Upload(s3, "/bkt/k").query
    for request, code in [
        (("PUT", "/bkt/k", {}, {"x": "x" * 70_000}), "RequestHeaderSectionTooLarge"),
        (("PUT", "/bkt/k", {}, {"x-amz-meta-a": "x" * 2048}), "MetadataTooLarge"),
        (("PUT", "/bkt/" + "k/" * 513), "KeyTooLongError"),
        (("PUT", "/bkt/k", {}, {"content-length": 5 * 2**30 + 1}), "EntityTooLarge"),
        (("PUT", "/bkt/k", upload | {"partNumber": 10_001}), "InvalidArgument"),
        (("POST", "/bkt/../k", "uploads"), "XMinioInvalidObjectName"),
        (
            ("PUT", "/bkt/k", {}, {"x-amz-copy-source": ".minio.sys/format.json"}),
            "InvalidBucketName",
        ),
        (("POST", "/bkt", "delete", {}, element("Delete", one * 1001)), "MalformedXML"),
        (("POST", "/bkt", "delete", {}, element("Delete", one, deep)), "MalformedXML"),
        (("POST", "/bkt", "delete", {}, element("Delete", one, " " * 4 * MIB)), "EntityTooLarge"),
        (
            ("PUT", "/bkt/k", "tagging", {}, tagging(**dict.fromkeys("abcdefghijk", ""))),
            "BadRequest",
        ),
        (("PUT", "/bkt/k", "tagging", {}, tagging(a="x" * 257)), "InvalidTag"),
        (("PUT", "/bkt", "replication", {}, "<a/>"), "XMinioReplicationDenyEdit"),
    ]:
        assert s3(*request).code == code, request[:3]
    assert s3("HEAD", "/bkt/k").status == 200


def test_stalled_clients_hold_up_neither_the_mount_nor_others(site):
    s3, bucket = Wire(site.port), site.bucket("bkt")
    s3("PUT", "/bkt/k", body=PARTS[0] * 4)
    openings = [
        b"GET /bkt/k HT",
        s3.head_bytes("PUT", "/bkt/k", {"content-length": 9 * MIB}) + b"some",
        s3.head_bytes("GET", "/bkt/k", {}),
    ]
    # More than the server keeps open.
    stalled = [socket.create_connection(("127.0.0.1", site.port)) for _ in range(600)]
    try:
        for number, connection in enumerate(stalled):
            connection.sendall(openings[number % 3 if number < 60 else 0])
        (bucket / "k").write_bytes(b"from the mount")
        assert s3("GET", "/bkt/k").body == b"from the mount"
        assert s3("PUT", "/bkt/k", body=b"from S3").status == 200
    finally:
        for connection in stalled:
            connection.close()
    site.restart()
    assert (bucket / "k").read_bytes() == b"from S3"


def test_a_listing_gives_metadata_to_those_who_may_read_it(lab, site):
    s3 = Wire(site.port)
    s3("PUT", "/bkt")
    s3("PUT", "/bkt/open", {}, {"x-amz-meta-mode": "<644>", "content-type": "text/plain"})
    s3("PUT", "/bkt/odd", {}, {"x-amz-meta-a+b": "1"})
    s3("PUT", "/bkt/secret", {}, {"x-amz-meta-mode": "600"})
    allowed = statement("Allow", "s3:*", "*")
    add_user(lab, site, "ann", allowed, statement("Deny", "s3:GetObject", "bkt/s*"))

    def listed(query):
        page = Wire(site.port, "ann", SECRET)("GET", "/bkt", {"list-type": 2} | query).xml
        return {
            entry.findtext("Key"): {field.tag: field.text for field in entry.find("UserMetadata")}
            for entry in page.iterfind("Contents[UserMetadata]")
        }

    assert listed({}) == {}
    fields = {"X-Amz-Meta-Mode": "<644>", "content-type": "text/plain"}
    assert listed({"metadata": "true"}) == {"open": fields}


def test_a_buckets_own_marker_takes_metadata_but_no_bytes(site):
    s3, marker = Wire(site.port), "/bkt/.xlfs.sys/root/"
    s3("PUT", "/bkt")
    s3("PUT", "/bkt/k", body=b"bytes")
    assert s3("PUT", marker, {}, {"x-amz-meta-mode": 0o40750}).status == 200
    assert s3("HEAD", marker).headers["x-amz-meta-mode"] == str(0o40750)
    assert (site.mnt / "bkt").stat().st_mode == 0o40750
    assert s3("PUT", marker, body=b"bytes").code == "AccessDenied"
    assert s3("PUT", marker, {}, {"x-amz-copy-source": "bkt/k"}).code == "AccessDenied"
    assert s3("POST", marker, "uploads").code == "AccessDenied"
    assert [key.text for key in s3("GET", "/bkt").xml.iterfind("Contents/Key")] == ["k"]
    assert s3("DELETE", marker).status == 204
    assert s3("HEAD", marker).status == 404

"""S3 on a site that has peers: what a MinIO peer sends, the proxy, and confirmed writes."""

import json
import time
import uuid

from harness import random_bytes, wait_until
from relay import Fault
from s3_wire import MASTER_KEY, MIB, Upload, Wire, crc32, element, tagging

CHECKED = {"x-amz-checksum-mode": "ENABLED"}
# Asks a site to answer only for itself.
LOCAL = {"x-minio-source-proxy-request": "false"}


def test_a_minio_peer_delivers_labels_and_checksums_and_stands_in_for_a_miss(lab):
    site, minio = lab.site("a", mount=False), lab.minio()
    for server in (site, minio):
        server.env["MINIO_KMS_SECRET_KEY"] = MASTER_KEY
        server.start()
    ours, theirs = Wire(site.port), Wire(minio.port)
    site.add_peer(minio)
    assert theirs("PUT", "/bkt", {}, {"x-amz-bucket-object-lock-enabled": "true"}).status == 200

    def described(s3, key):
        headers = s3("HEAD", f"/bkt/{key}", {}, CHECKED | LOCAL).headers
        wanted = (
            "etag",
            "x-amz-checksum-crc",
            "x-amz-object-lock",
            "x-amz-tagging",
            "x-amz-server",
        )
        return {name: value for name, value in headers.items() if name.startswith(wanted)}

    def arrives(key, count):
        assert len(described(theirs, key)) == count
        wait_until(lambda: described(ours, key) == described(theirs, key), f"{key} to arrive")

    headers = {"x-amz-checksum-crc32": crc32(b"data"), "x-amz-tagging": "a=b"}
    headers["x-amz-object-lock-mode"] = "GOVERNANCE"
    headers["x-amz-object-lock-retain-until-date"] = "2080-01-01T00:00:00Z"
    theirs("PUT", "/bkt/k", {}, headers, b"data")
    minio.wait_until_sent("bkt", "k")
    arrives("k", 5)
    theirs("PUT", "/bkt/k", "tagging", body=tagging(c="d", e="f"))
    minio.wait_until_sent("bkt", "k")
    arrives("k", 5)
    theirs("DELETE", "/bkt/k", "tagging")
    minio.wait_until_sent("bkt", "k")
    arrives("k", 4)
    theirs("PUT", "/bkt/k", "legal-hold", body=element("LegalHold", element("Status", "ON")))
    arrives("k", 5)
    until = element("RetainUntilDate", "2085-01-01T00:00:00Z")
    theirs(
        "PUT", "/bkt/k", "retention", body=element("Retention", "<Mode>GOVERNANCE</Mode>", until)
    )
    arrives("k", 5)

    theirs("PUT", "/bkt/sealed", {}, {"x-amz-server-side-encryption": "AES256"}, b"secret")
    arrives("sealed", 2)
    upload = Upload(theirs, "/bkt/parts", {"x-amz-checksum-algorithm": "CRC32"})
    for number, data in enumerate([random_bytes(5 * MIB), b"tail"], 1):
        upload.send(number, data, {"x-amz-checksum-crc32": crc32(data)})
    upload.complete()
    arrives("parts", 2)

    rules = [s3("GET", "/bkt", "replication").xml.find("Rule") for s3 in (ours, theirs)]
    assert {it.tag for it in rules[0].iter()} == {it.tag for it in rules[1].iter()}

    # MinIO sends on nothing that it took as a replica.
    replica = {"x-amz-replication-status": "REPLICA", "x-minio-source-replication-request": "true"}
    replica["x-minio-source-mtime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    data = random_bytes(2 * MIB)
    theirs(
        "PUT", "/bkt/unsent", {"versionId": uuid.uuid4()}, replica | {"x-amz-tagging": "a=b"}, data
    )
    assert ours("GET", "/bkt/unsent").body == data
    assert ours("GET", "/bkt/unsent", {}, {"range": "bytes=-3"}).body == data[-3:]
    assert ours("GET", "/bkt/unsent", "tagging").xml.findtext(".//Value") == "b"
    assert ours("GET", "/bkt/unsent", {}, LOCAL).status == 404
    lab.mc("admin", "config", "set", "a", "replication", "proxy=off")
    assert ours("GET", "/bkt/unsent").status == 404


def test_replies_say_how_far_a_write_has_come(pair):
    a, b = pair
    ours, theirs = Wire(a.port), Wire(b.port)
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "strict")
    assert ours("PUT", "/bkt").status == 200
    reply = ours("PUT", "/bkt/k", body=b"held")
    assert reply.headers["x-amz-replication-status"] == "COMPLETED"
    assert theirs("GET", "/bkt/k", {}, LOCAL).body == b"held"
    assert ours("PUT", "/bkt/k", "tagging", body=tagging(a="b")).status == 200
    assert theirs("GET", "/bkt/k", "tagging", LOCAL).xml.findtext(".//Value") == "b"
    grant = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = json.dumps({"Statement": grant | {"Resource": "arn:aws:s3:::bkt/*"}}).encode()
    assert ours("PUT", "/bkt", "policy", body=policy).status == 204
    assert theirs("GET", "/bkt", "policy").status == 200
    first = {"versionId": reply.headers["x-amz-version-id"]}

    b.stop()
    upload = Upload(ours, "/bkt/parts")
    upload.send(1, b"part")
    reply = ours("PUT", "/bkt/k", body=b"owed")
    assert reply.status == 503 and reply.headers["x-amz-replication-status"] != "COMPLETED"
    assert ours("GET", "/bkt/k", {"versionId": reply.headers["x-amz-version-id"]}).body == b"owed"
    assert upload.complete().status == 503
    assert ours("DELETE", "/bkt", "policy").status == 503
    # The second finds nothing left to remove, but the peer has still not been told.
    assert [ours("DELETE", "/bkt/k", first).status for _ in range(2)] == [503, 503]

    b.start()
    a.sync(peers=True)
    assert upload.complete().status == 200
    assert theirs("GET", "/bkt/k", {}, LOCAL).body == b"owed"
    assert theirs("GET", "/bkt/k", first).status == 404
    assert theirs("GET", "/bkt", "policy").code == "NoSuchBucketPolicy"


def test_a_miss_is_answered_while_a_peer_hangs(lab):
    a, b = (lab.site(name, mount=False).start() for name in "ab")
    relay = lab.relay(b)
    a.add_peer(b)
    s3 = Wire(a.port)
    s3("PUT", "/bkt")
    a.sync(peers=True)
    relay.set(Fault.HANG)
    assert s3("GET", "/bkt/absent").code == "NoSuchKey"

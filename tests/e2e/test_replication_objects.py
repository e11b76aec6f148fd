"""All that a version carries reaches a peer, whether that runs xlfs or MinIO, and comes back."""

import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError

from harness import Minio, random_bytes, wait_until
from master_keys import master_key
from uploads import upload_in_parts

MIB = 1 << 20


def describe(s3, key, version):
    """None while it has not arrived."""
    where = {"Bucket": "bkt", "Key": key, "VersionId": version}
    try:
        got = s3.get_object(**where)
        tags = s3.get_object_tagging(**where)["TagSet"]
    except ClientError:
        return None
    fields = ["ETag", "ServerSideEncryption", "Metadata", "ObjectLockMode"]
    fields += ["ObjectLockRetainUntilDate", "ObjectLockLegalHoldStatus"]
    return {name: got.get(name) for name in fields} | {"tags": tags, "body": got["Body"].read()}


def without_proxying(s3):
    def add_header(request, **_):
        request.headers["X-Minio-Source-Proxy-Request"] = "false"

    s3.meta.events.register("before-sign.s3.*", add_header)
    return s3


@pytest.mark.time_limit(300)
@pytest.mark.parametrize("other", ["xlfs", "minio"])
def test_tags_locks_parts_and_encryption_replicate_both_ways(lab, other):
    a = lab.site("a", mount=False)
    b = lab.minio("b", tls=True) if other == "minio" else lab.site("b", mount=False)
    for seed, server in enumerate((a, b)):
        server.env["MINIO_KMS_SECRET_KEY"] = master_key(server.name, seed)
        server.start()
    a.add_peer(b)
    a.s3().create_bucket(Bucket="bkt", ObjectLockEnabledForBucket=True)
    a.sync(peers=True)
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)

    for source, target in ((a, b), (b, a)):
        here, there = without_proxying(source.s3()), without_proxying(target.s3())

        def arrives(key, version, here=here, there=there):
            expected = describe(here, key, version)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: describe(there, key, version) == expected)
            assert describe(there, key, version) == expected
            return expected

        key = f"small-{source.name}"
        version = here.put_object(
            **(where := {"Bucket": "bkt", "Key": key}),
            Body=b"small",
            Tagging="k=first",
            Metadata={"colour": "red"},
            ServerSideEncryption="AES256",
            ObjectLockMode="GOVERNANCE",
            ObjectLockRetainUntilDate=until,
        )["VersionId"]
        where["VersionId"] = version
        if isinstance(source, Minio):
            source.wait_until_sent("bkt", key)
        assert arrives(key, version)["ServerSideEncryption"] == "AES256"
        here.put_object_tagging(**where, Tagging={"TagSet": [{"Key": "k", "Value": "second"}]})
        assert arrives(key, version)["tags"] == [{"Key": "k", "Value": "second"}]
        longer = {"Mode": "GOVERNANCE", "RetainUntilDate": until + timedelta(days=1)}
        here.put_object_retention(**where, Retention=longer)
        assert arrives(key, version)["ObjectLockRetainUntilDate"] == longer["RetainUntilDate"]
        for status in ("ON", "OFF"):
            here.put_object_legal_hold(**where, LegalHold={"Status": status})
            assert arrives(key, version)["ObjectLockLegalHoldStatus"] == status
        with pytest.raises(ClientError):
            there.delete_object(**where)
        here.delete_object(**where, BypassGovernanceRetention=True)
        assert arrives(key, version) is None

        where = {"Bucket": "bkt", "Key": (key := f"parts-{source.name}")}
        pieces = {1: random_bytes(5 * MIB), 2: random_bytes(100)}
        done = upload_in_parts(here, where, pieces, ServerSideEncryption="AES256")
        assert len(arrives(key, done["VersionId"])["body"]) == 5 * MIB + 100


def test_large_objects_do_not_hold_up_small_ones_and_their_workers_can_be_set(lab):
    a, b = (lab.site(name, drives=1, mount=False).start() for name in "ab")
    a.add_peer(b)
    refused = lab.mc(
        "admin", "config", "set", "a", "api", "replication_max_lrg_workers=0", check=False
    )
    assert "from 1 to 10" in refused.stderr
    lab.mc("admin", "config", "set", "a", "api", "replication_max_lrg_workers=3")
    a.xlfs("peer", "set", a.address, "b", "--bandwidth", "256KiB")
    s3 = a.s3()
    s3.create_bucket(Bucket="bkt")
    for number in range(4):
        s3.put_object(Bucket="bkt", Key=f"large-{number}", Body=random_bytes(20 * MIB, number))
    s3.put_object(Bucket="bkt", Key="small", Body=b"x")

    def keys_on_b():
        return [one["Key"] for one in b.s3().list_objects_v2(Bucket="bkt").get("Contents", [])]

    wait_until(
        lambda: s3.head_object(Bucket="bkt", Key="small")["ReplicationStatus"] == "COMPLETED"
    )
    assert keys_on_b() == ["small"]
    a.xlfs("peer", "set", a.address, "b", "--bandwidth", "0")
    a.sync(peers=True)
    assert len(keys_on_b()) == 5

"""Object lock and quota on a real mount, whether xlfs or real MinIO set them."""

import errno
import os
from datetime import UTC, datetime

import pytest
from botocore.exceptions import ClientError

from harness import wait_until, write_synced

FAR_OFF = datetime(2300, 1, 1, tzinfo=UTC)


def set_up(lab, server):
    s3 = server.s3()
    s3.create_bucket(Bucket="worm", ObjectLockEnabledForBucket=True)
    held = s3.put_object(Bucket="worm", Key="held", Body=b"held")["VersionId"]
    s3.put_object_legal_hold(Bucket="worm", Key="held", LegalHold={"Status": "ON"})
    dated = s3.put_object(Bucket="worm", Key="dated", Body=b"dated")["VersionId"]
    retention = {"Mode": "COMPLIANCE", "RetainUntilDate": FAR_OFF}
    s3.put_object_retention(Bucket="worm", Key="dated", Retention=retention)
    lab.mc("retention", "set", "--default", "compliance", "1d", f"{server.name}/worm")
    return {"held": held, "dated": dated}


def write_through_the_mount(site):
    write_synced(site.mnt / "worm/file", b"file")
    version = site.versions(site.mnt / "worm/file")[0]["version_id"]
    for path in (site.mnt / "worm").iterdir():
        path.write_text("overwritten")
        path.unlink()
    site.xlfs("purge", site.mnt / "worm", "--older-than", "0", "--yes")
    return {"file": version}


def assert_locked(server, versions):
    s3 = server.s3()
    for key, version in versions.items():
        place = {"Bucket": "worm", "Key": key, "VersionId": version}
        with pytest.raises(ClientError):
            s3.delete_object(**place, BypassGovernanceRetention=True)
        assert s3.get_object(**place)["Body"].read() == key.encode()
    reply = s3.get_object_retention(Bucket="worm", Key="file", VersionId=versions["file"])
    assert reply["Retention"]["Mode"] == "COMPLIANCE"


def test_what_minio_locked_and_limited_binds_the_mount(lab):
    minio = lab.minio().start()
    versions = set_up(lab, minio)
    minio.s3().create_bucket(Bucket="small")
    minio.s3().put_object(Bucket="small", Key="old", Body=bytes(600 << 10))
    lab.mc("quota", "set", "minio/small", "--size", "1MiB")
    minio.stop()

    site = lab.site(drives=minio).start()
    assert_locked(site, versions | write_through_the_mount(site))

    def is_refused():
        (site.mnt / "small/new").write_bytes(b"")
        try:
            os.truncate(site.mnt / "small/new", 500 << 10)
        except OSError as error:
            return error.errno == errno.EDQUOT

    wait_until(is_refused, "MinIO's objects to be counted")
    site.kill()
    site.start()
    wait_until(is_refused, "the count to be back")
    (site.mnt / "small/old").unlink()
    write_synced(site.mnt / "small/new", bytes(1 << 20))


def test_what_xlfs_locked_binds_minio(lab, site):
    versions = set_up(lab, site) | write_through_the_mount(site)
    site.stop()
    minio = lab.minio(drives=site).start()
    assert_locked(minio, versions)
    rule = minio.s3().get_object_lock_configuration(Bucket="worm")["ObjectLockConfiguration"][
        "Rule"
    ]
    assert rule["DefaultRetention"] == {"Mode": "COMPLIANCE", "Days": 1}

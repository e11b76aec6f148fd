"""Moving a file server, or a MinIO, into a site."""

import os
import shutil

from adopted_objects import COMPRESSING, prose
from harness import REAL_TREE, run, slow, tool, wait_until
from harness.hosts import ADDRESSES
from master_keys import master_key

from .steps import (
    ON_BOOTED_HOSTS,
    mc,
    runbook,
)

pytestmark = ON_BOOTED_HOSTS


def test_moving_a_file_server_in(first):
    run("cp", "-a", REAL_TREE / "netfilter", first.path("/srv/old"))
    first.run("cd /srv/old; echo 1 >a; ln a b; ln -s a c; setfacl -m u:nobody:r a; echo 2 >gone")
    with runbook("MOVE A FILE SERVER IN") as steps:
        steps.run(first)
        first.run("cd /srv/old; echo more >>a; rm gone")
        assert steps.run(first) == ""
    assert first.output("cat /mnt/files/b") == "1\nmore\n"


@slow
def test_adopting_drives_from_minio(lab, network):
    minio = lab.minio().start()
    minio.s3().create_bucket(Bucket="photos")
    minio.s3().put_object(Bucket="photos", Key="old", Body=b"from MinIO")
    minio.stop()
    host = network.boot("first")
    host.add_user("minio", 1600)
    for drive in minio.drives:
        run("cp", "-a", drive, host.path("/data"))

    with runbook("ADOPT DRIVES FROM MINIO") as steps:
        assert steps.run(host).endswith("serve all of it.\nphotos\n")
        assert host.output("cd /mnt/buckets/photos; stat -c %u old; cat old") == "1000\nfrom MinIO"
        host.run("printf 'from xlfs' >/mnt/buckets/photos/new")
        steps.run(host, MINIO_USER="minio")

    assert os.stat(host.path("/data/d4/photos/new/xl.meta")).st_uid == 1600
    for drive in minio.drives:
        shutil.rmtree(drive)
        run("cp", "-a", host.path(f"/data/{drive.name}"), drive)
    assert minio.start().s3().get_object(Bucket="photos", Key="new")["Body"].read() == b"from xlfs"


def start_minio_cluster(lab, host):
    """Four servers with one drive each on the host's network, which compress and encrypt."""
    addresses = [f"{ADDRESSES[host.name]}:{9000 + number}" for number in range(4)]
    members = [f"http://{one}{host.directory}/drive{n}" for n, one in enumerate(addresses)]
    for number, address in enumerate(addresses):
        lab.spawn(
            *("nsenter", "--target", host.pid, "--net", tool("minio"), "server", "--quiet"),
            *("--certs-dir", host.directory / "certs", "--address", address, *members),
            log=host.directory / f"minio{number}.log",
            env=COMPRESSING
            | {
                "HOME": host.directory,
                "MINIO_ROOT_USER": "keeper",
                "MINIO_ROOT_PASSWORD": "keeper-secret",
                "MINIO_KMS_SECRET_KEY": master_key("minio"),
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CI_CD": "1",
                "_MINIO_SERVER_LOCAL": address,
            },
        )


@slow
def test_moving_a_minio_cluster_in(lab, network):
    first, second = network.boot("first"), network.boot("second")
    start_minio_cluster(lab, second)
    shutil.copy(tool("mc"), first.path("/usr/bin/mc"))
    alias = f"mc alias set old http://{ADDRESSES['second']}:9000 keeper keeper-secret"
    wait_until(lambda: first.succeeds(f"{alias} && mc admin user list old"), "MinIO", timeout=90)
    first.path("/root/large.txt").write_bytes(prose(20 << 20, 1))
    first.run("""
        mc mb old/plain old/vault
        mc version enable old/vault
        mc encrypt set sse-kms minio old/vault
        mc cp large.txt old/plain
        for text in first second; do echo $text | mc pipe old/vault/pin; done
        mc admin user add old ann ann-secret
        mc admin policy attach old readwrite --user ann
    """)

    with runbook("MOVE A MINIO CLUSTER IN") as steps:
        steps.run(first)
        # These MinIO processes have the names of this machine, not those of the hosts.
        steps.run(first, **{"first.example": ADDRESSES["first"]})
        first.run("echo meanwhile | mc pipe old/plain/late")
        verify = steps.take()
        complete = "4 versions of 3 keys: 0 differences, 0 still owed"
        wait_until(lambda: complete in first.run(verify, check=False).stdout, "the copy", 90, 0.2)
        steps.run(first)

    second.destroy()
    first.run("cmp large.txt /mnt/buckets/plain/large.txt")
    assert first.output("cat /mnt/buckets/plain/late") == "meanwhile\n"
    assert len(first.json("xlfs versions /mnt/buckets/vault/pin --json")["versions"]) == 2
    assert mc(first, "ann:ann-secret", "cat", "site/vault/pin").stdout == "second\n"
    assert "SSE-S3" in first.output("mc stat new/vault/pin")
    assert first.json("xlfs status /mnt/buckets --json")["peers"] == []

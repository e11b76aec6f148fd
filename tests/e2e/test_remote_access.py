"""How a mount reaches a remote store, and what it says when it cannot."""

import os

from harness import ROOT_PASSWORD, ROOT_USER, free_port, write_synced
from remote_mounts import BUCKET, KEYS, RemoteMount
from tls_sites import secure_site


def without_keys(mount):
    mount.env = {name: value for name, value in mount.env.items() if name not in KEYS}
    (mount.directory / ".aws").mkdir()
    return mount.directory / ".aws"


def test_a_mount_that_cannot_work_fails_with_the_cause(lab):
    for server in (lab.site(mount=False).start(), lab.minio().start()):
        mount = RemoteMount(lab, [server.url], f"of-{server.name}")
        good = mount.env
        for name in KEYS:
            mount.env = good | {name: "wrong"}
            assert "refuses the credentials" in mount.refusal()
        mount.env = good | {"AWS_SECRET_ACCESS_KEY": ""}
        assert "set both" in mount.refusal()
        mount.env = dict(good)
        assert f"no bucket {BUCKET}" in mount.refusal("ro")
        assert "needs a host name" in mount.refusal("addressing=virtual")
        assert "inside cache_dir" in mount.refusal(f"state_dir={mount.cache}/state")
        assert "ahead of the store's" in mount.skew_clock(3600).refusal()
        assert not mount.state.exists()

    mount = RemoteMount(lab, [f"http://127.0.0.1:{free_port()}"])
    assert f"cannot reach {mount.pattern}" in mount.refusal()
    without_keys(mount)
    assert "no credentials" in mount.refusal()


def test_a_bucket_in_the_url_must_exist_and_one_that_is_made_is_reported(lab):
    site = lab.site(mount=False).start()
    named = RemoteMount(lab, [f"{site.url}/{BUCKET}/"], "named", options=())
    assert f"no bucket {BUCKET}; check the name" in named.refusal()
    assert "another bucket" in named.refusal("bucket=other")

    maker = RemoteMount(lab, [site.url], "maker").start()
    write_synced(maker.mnt / "file", b"there")
    assert (named.start().mnt / "file").read_bytes() == b"there"
    for mount, warnings in ((maker, 1), (named, 0)):
        mount.stop()
        assert mount.log.read_text().count(f"no bucket {BUCKET}, so it was made") == warnings

    misnamed = RemoteMount(lab, [f"{site.url}/No_Bucket/folder"], "misnamed", options=())
    assert "the name of a bucket" in misnamed.refusal()
    mixed = RemoteMount(lab, [f"{site.url}/{BUCKET}", site.url], "mixed", options=())
    assert "the same bucket" in mixed.refusal()


def test_a_certificate_must_be_trusted(lab):
    site, certs = secure_site(lab, "secure")
    mount = RemoteMount(lab, [site.url])
    refusal = mount.refusal()
    assert "certificate" in refusal and "ca_file" in refusal
    assert "no PEM certificate" in mount.refusal(f"ca_file={certs}/private.key")
    write_synced(mount.start(f"ca_file={certs}/public.crt").mnt / "file", b"secret")
    mount.env["AWS_CA_BUNDLE"] = certs / "public.crt"
    assert (mount.restart().mnt / "file").read_bytes() == b"secret"


def test_credentials_come_from_a_profile_and_are_read_again_when_refused(lab):
    import boto3
    from botocore.config import Config

    minio = lab.minio().start()
    lab.mc("admin", "user", "add", minio.name, "worker", "worker-secret")
    lab.mc("admin", "policy", "attach", minio.name, "readwrite", "--user", "worker")
    session = boto3.client(
        "sts",
        endpoint_url=minio.url,
        aws_access_key_id="worker",
        aws_secret_access_key="worker-secret",
        region_name="us-east-1",
        config=Config(proxies={}),
    ).assume_role(RoleArn="arn:minio:iam:::role/unused", RoleSessionName="test")["Credentials"]

    mount = RemoteMount(lab, [minio.url])
    aws = without_keys(mount)
    (aws / "config").write_text("[profile sso]\nsso_session = corp\n")
    assert "uses sso_session" in mount.refusal("profile=sso")
    (aws / "credentials").write_text(f"[work]\n{ROOT_PASSWORD}\n")
    assert "credentials: line 2" in mount.refusal()
    (aws / "credentials").write_text(
        "\ufeff# keys\r\n[default]\r\naws_access_key_id=wrong\r\naws_secret_access_key=wrong\r\n"
        f"\r\n[work]\r\nAWS_ACCESS_KEY_ID = {session['AccessKeyId']}\r\n"
        f"aws_secret_access_key = {session['SecretAccessKey']}\r\n"
        f"aws_session_token = {session['SessionToken']}\r\n"
    )
    mount.env["AWS_PROFILE"] = "work"
    write_synced(mount.start().mnt / "first", b"first")

    lab.mc("admin", "user", "remove", minio.name, "worker")
    (aws / "credentials").write_text(
        f"[work]\naws_access_key_id = {ROOT_USER}\naws_secret_access_key = {ROOT_PASSWORD}\n"
    )
    write_synced(mount.mnt / "second", b"second")
    assert "new credentials" in mount.log.read_text()
    assert session["SessionToken"] not in mount.log.read_text()


def test_the_region_is_learnt_and_the_bucket_may_be_in_the_host_name(lab):
    minio = lab.minio()
    minio.env = {"MINIO_SITE_REGION": "eu-north-1", "MINIO_DOMAIN": "localhost"}
    minio.start()
    # libcurl takes every name below localhost for the loopback address, and asks no resolver.
    url = minio.url.replace("127.0.0.1", "localhost")
    virtual = RemoteMount(lab, [url], "virtual").start("addressing=virtual")
    write_synced(virtual.mnt / "file", b"text")
    by_path = RemoteMount(lab, [url], "by-path").start("region=eu-north-1")
    assert os.listdir(by_path.mnt) == ["file"]

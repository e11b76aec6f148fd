"""Bucket settings, each set with real mc and each binding the mount too."""

import base64
import errno
import json

import pytest

from browsers import post_form
from groups import set_role
from harness import ROOT_PASSWORD, ROOT_USER, tool, wait_until, write_synced
from identities import outcome
from webhook import Webhook

KIB = 1 << 10
LONG_AGO = {"Date": "2020-01-01T00:00:00Z"}


@pytest.fixture
def hook():
    hook = Webhook()
    yield hook
    hook.stop()


def mc_json(lab, *arguments):
    return json.loads(lab.mc(*arguments, "--json").stdout)


def wait_for_a_whole_scan(site):
    cycles = site.status()["scanner"]["cycles_completed"]
    wait_until(lambda: site.status()["scanner"]["cycles_completed"] >= cycles + 2, "a scan", 60)


def configure(lab, path, arn, size):
    lab.mc("tag", "set", path, f"size={size}&a b=c")
    lab.mc("quota", "set", path, "--size", f"{size}KiB")
    lab.mc("retention", "set", "--default", "governance", f"{size}d", path)
    lab.mc("ilm", "rule", "add", path, "--prefix", f"{size}/", "--expire-days", size)
    lab.mc("event", "add", path, arn, "--event", "put", "--prefix", f"{size}/")


def assert_in_force(lab, server, hook, size):
    path, s3 = f"{server.name}/bucket", server.s3()
    assert mc_json(lab, "tag", "list", path)["tagset"] == {"size": str(size), "a b": "c"}
    assert mc_json(lab, "quota", "info", path)["quota"] == size * KIB
    key = f"{size}/{server.name}"
    assert "expiry-date" in s3.put_object(Bucket="bucket", Key=key, Body=b"x")["Expiration"]
    assert s3.head_object(Bucket="bucket", Key=key)["ObjectLockMode"] == "GOVERNANCE"
    too_much = {"Bucket": "bucket", "Key": "large", "Body": bytes(size * KIB + 1)}
    assert outcome(s3.put_object, **too_much) == "XMinioAdminBucketQuotaExceeded"
    hook.wait_for("Created:Put", key)


@pytest.mark.time_limit(300)
def test_minio_and_xlfs_take_over_each_others_settings(lab, hook):
    site = lab.site("a").start()
    minio = lab.minio(drives=site)
    arn = hook.start().attach(site)
    lab.mc("mb", "--with-lock", "a/bucket")
    configure(lab, "a/bucket", arn, 10)
    assert_in_force(lab, site, hook, 10)
    site.stop()

    assert_in_force(lab, minio.start(), hook, 10)
    configure(lab, "minio/bucket", arn, 20)
    minio.stop()

    assert_in_force(lab, site.start(), hook, 20)
    assert site.warnings() == []


def test_settings_are_read_back_removed_or_refused(lab, site):
    s3, where = site.s3(), {"Bucket": site.bucket().name}
    for get, code in [
        (s3.get_bucket_tagging, "NoSuchTagSet"),
        (s3.get_bucket_lifecycle_configuration, "NoSuchLifecycleConfiguration"),
        (s3.get_bucket_encryption, "ServerSideEncryptionConfigurationNotFoundError"),
        (s3.get_object_lock_configuration, "ObjectLockConfigurationNotFoundError"),
    ]:
        assert outcome(get, **where) == code
        assert outcome(get, Bucket="absent") == "NoSuchBucket"

    lab.mc("tag", "set", "a/bucket", "k=v")
    lab.mc("tag", "remove", "a/bucket")
    assert outcome(s3.get_bucket_tagging, **where) == "NoSuchTagSet"
    lab.mc("ilm", "rule", "add", "a/bucket", "--noncurrent-expire-newer", "2")
    lab.mc("ilm", "rule", "add", "a/bucket", "--expire-delete-marker")
    assert len(s3.get_bucket_lifecycle_configuration(**where)["Rules"]) == 2

    transition = ["--transition-days", "1", "--transition-tier", "COLD"]
    for command, cause in [
        (["ilm", "rule", "add", "a/bucket", *transition], "Transition"),
        (["encrypt", "set", "sse-s3", "a/bucket"], "kms_key_file"),
        (["encrypt", "set", "sse-kms", "key", "a/bucket"], "kms_key_file"),
        (["event", "add", "a/bucket", "arn:minio:sqs::typo:webhook"], "no webhook named typo"),
        (["event", "add", "a/bucket", "arn:minio:sqs::one:kafka"], "kafka"),
        (["admin", "config", "set", "a", "notify_webhook:x", "endpoint=ftp://host"], "http"),
        (["admin", "config", "set", "a", "scanner", "speed=warp"], "fastest"),
    ]:
        result = lab.mc(*command, check=False)
        assert result.returncode != 0 and cause in result.stderr, command
    assert len(s3.get_bucket_lifecycle_configuration(**where)["Rules"]) == 2
    lab.mc("ilm", "rule", "remove", "--all", "--force", "a/bucket")
    assert "NoSuch" in outcome(s3.get_bucket_lifecycle_configuration, **where)

    retention = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    lock = {"ObjectLockConfiguration": {"ObjectLockEnabled": "Enabled", "Rule": retention}}
    assert outcome(s3.put_object_lock_configuration, **where, **lock) == "InvalidBucketState"
    lab.mc("version", "enable", "a/bucket")
    s3.put_object_lock_configuration(**where, **lock)
    (site.mnt / "bucket/file").write_text("kept")
    version = s3.head_object(**where, Key="file")["VersionId"]
    assert outcome(s3.delete_object, **where, Key="file", VersionId=version) != "ok"
    assert s3.get_object(**where, Key="file", VersionId=version)["Body"].read() == b"kept"


def test_default_encryption_binds_the_mount(lab):
    site = lab.site("a", drives=1)
    site.env["XLFS_KMS_SECRET_KEY"] = "key:" + base64.b64encode(bytes(range(32))).decode()
    bucket = site.start().bucket()
    lab.mc("encrypt", "set", "sse-s3", "a/bucket")
    (bucket / "secret").write_text("hidden words")
    lab.mc("encrypt", "clear", "a/bucket")
    (bucket / "plain").write_text("open words")
    site.stop()
    stored = b"".join(path.read_bytes() for path in site.drives[0].rglob("*") if path.is_file())
    assert b"open words" in stored and b"hidden words" not in stored


def test_a_quota_binds_the_mount_and_s3_but_never_a_deletion(lab, site):
    bucket = site.bucket()
    lab.mc("quota", "set", "a/bucket", "--size", "100KiB")
    (bucket / "first").write_bytes(bytes(60 * KIB))
    with pytest.raises(OSError) as caught:
        write_synced(bucket / "second", bytes(60 * KIB))
    assert caught.value.errno == errno.EDQUOT
    site.restart()
    put = {"Bucket": "bucket", "Key": "third", "Body": bytes(60 * KIB)}
    assert outcome(site.s3().put_object, **put) == "XMinioAdminBucketQuotaExceeded"

    lab.mc("quota", "set", "a/bucket", "--size", "1KiB")
    (bucket / "first").unlink()
    lab.mc("quota", "clear", "a/bucket")
    site.s3().put_object(**put)


def test_lifecycle_removes_files_from_the_mount(lab, site):
    bucket, s3 = site.bucket(), site.s3()
    lab.mc("admin", "config", "set", "a", "scanner", "speed=fastest")
    lab.mc("version", "enable", "a/bucket")
    (bucket / "tmp").mkdir(mode=0o700)
    (bucket / "tmp/old").write_text("old")
    (bucket / "link").hardlink_to(bucket / "tmp/old")
    for number in range(4):
        s3.put_object(Bucket="bucket", Key="report", Body=str(number).encode())
    assert (bucket / "tmp/old").exists()

    rule = {"ID": "tmp", "Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": LONG_AGO}
    lab.mc("ilm", "rule", "import", "a/bucket", input=json.dumps({"Rules": [rule]}))
    lab.mc("ilm", "rule", "add", "a/bucket", "--prefix", "re", "--noncurrent-expire-newer", "1")
    wait_for_a_whole_scan(site)

    assert not (bucket / "tmp/old").exists()
    assert [v["delete_marker"] for v in site.versions(bucket / "tmp/old")][:2] == [True, False]
    assert len(site.versions(bucket / "report")) == 2
    site.restart()
    assert (bucket / "tmp").stat().st_mode & 0o777 == 0o700
    assert (bucket / "link").read_text() == "old" and (bucket / "link").stat().st_nlink == 1


def test_rules_by_age_act_once_their_days_have_passed(lab):
    site = lab.site("a", options=["scanner_speed=fastest"]).start()
    bucket, s3 = site.bucket(), site.s3()
    abort = {"AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}
    rules = [{"ID": "abort", "Status": "Enabled", "Filter": {"Prefix": "tmp/"}, **abort}]
    lab.mc("ilm", "rule", "import", "a/bucket", input=json.dumps({"Rules": rules}))
    lab.mc("ilm", "rule", "add", "a/bucket", "--expire-days", "1", "--size-gt", "3")
    (bucket / "small").write_text("abc")
    (bucket / "large").write_text("abcd")
    s3.create_multipart_upload(Bucket="bucket", Key="tmp/upload")
    site.sync()
    wait_for_a_whole_scan(site)
    assert (bucket / "large").exists() and s3.list_multipart_uploads(Bucket="bucket")["Uploads"]

    wait_for_a_whole_scan(site.skew_clock(2 * 86400).restart())
    assert [path.name for path in bucket.iterdir()] == ["small"]
    site.env = {}
    assert "Uploads" not in site.restart().s3().list_multipart_uploads(Bucket="bucket")


def test_events_name_what_happened_on_s3_and_the_mount(lab, pair, hook):
    a, b = pair
    bucket, s3, where = a.bucket(), a.s3(), {"Bucket": "bucket"}
    lab.mc("event", "add", "a/bucket", hook.start().attach(a, "auth_token=secret"))
    hook.attach(b, "enable=off")
    watch_log = a.directory / "watch.out"
    alias = {"MC_HOST_a": a.url.replace("//", f"//{ROOT_USER}:{ROOT_PASSWORD}@")}
    watch = [tool("mc"), "--config-dir", lab.directory / "mc", "watch", "--json", "a/bucket"]
    lab.spawn(*watch, "--suffix", ".watched", log=watch_log, env=alias)

    put = s3.put_object(**where, Key="a b&ü", Body=b"abc", Metadata={"colour": "red"})
    s3.copy_object(**where, Key="copy", CopySource="bucket/a b&ü")
    s3.put_object_tagging(**where, Key="copy", Tagging={"TagSet": [{"Key": "k", "Value": "v"}]})
    s3.get_object(**where, Key="copy")["Body"].read()
    hook.wait_for("Accessed:Get", "copy")
    marker = s3.delete_object(**where, Key="copy")["VersionId"]
    s3.delete_object(**where, Key="copy", VersionId=marker)
    a.sync(peers=True)
    b.s3().put_object(**where, Key="replica", Body=b"")
    b.sync(peers=True)
    (bucket / "dir").mkdir()
    with open(bucket / "dir/file", "wb", buffering=0) as file:
        for _ in range(2):
            file.write(b"checkpoint")
            a.sync()
    a.sync(peers=True)
    (bucket / "dir/file").unlink()

    assert hook.wait_for("Created:Put", "dir/file")["s3"]["object"]["size"] == 20
    hook.wait_for("Removed:DeleteMarkerCreated", "dir/file")
    assert hook.events() == [
        ("Created:Put", "a b&ü"),
        ("Created:Copy", "copy"),
        ("Created:PutTagging", "copy"),
        ("Accessed:Get", "copy"),
        ("Removed:DeleteMarkerCreated", "copy"),
        ("Removed:Delete", "copy"),
        ("Created:Put", "dir/file"),
        ("Removed:DeleteMarkerCreated", "dir/file"),
    ]
    path, headers, body = hook.requests[0]
    assert (path, headers["Authorization"]) == ("/in%20box?from=xlfs", "Bearer secret")
    record = body["Records"][0]
    assert record["userIdentity"]["principalId"] == ROOT_USER
    assert record["requestParameters"]["sourceIPAddress"] == "127.0.0.1"
    seen = record["s3"]["object"]
    assert (seen["key"], seen["size"]) == ("a+b%26%C3%BC", 3)
    assert (f'"{seen["eTag"]}"', seen["versionId"]) == (put["ETag"], put["VersionId"])
    assert seen["userMetadata"]["X-Amz-Meta-Colour"] == "red"

    def is_watched():
        (bucket / "other").write_text("")
        (bucket / "a b.watched").write_text("")
        a.sync()
        return "/bucket/a b.watched" in watch_log.read_text()

    wait_until(is_watched, "mc watch")
    assert "other" not in watch_log.read_text()


def test_events_outlast_a_dead_endpoint_and_kill_9(lab, site, hook):
    bucket, s3 = site.bucket(), site.s3()
    lab.mc("event", "add", "a/bucket", hook.attach(site), "--event", "put")
    keys = [f"{number:03}" for number in range(120)]
    for key in keys:
        s3.put_object(Bucket="bucket", Key=key, Body=b"")
    (bucket / "journalled").write_text("")
    site.kill()

    hook.status = 503
    hook.start()
    site.start()
    wait_until(lambda: any("answers 503" in line for line in site.status()["warnings"]))
    hook.status = 200
    hook.wait_for("Created:Put", "journalled")
    assert [key for _, key in hook.events()] == [*keys, "journalled"]

    wait_until(lambda: site.status()["webhooks"][0]["queued"] == 0)
    hook.status = 503
    hook.attach(site, "queue_limit=2")
    for key in "xyz":
        s3.put_object(Bucket="bucket", Key=key, Body=b"")
    wait_until(lambda: site.status()["webhooks"][0]["dropped"] == 1)
    site.restart()
    hook.status = 200
    hook.wait_for("Created:Put", "y")
    assert [key for _, key in hook.events()[len(keys) + 1 :]] == ["x", "y"]


def test_webhook_targets_replicate_so_events_go_on_after_a_failover(lab, hook):
    a, b = lab.site("a").start(), lab.site("b", drives=1)
    b.env["XLFS_KMS_SECRET_KEY"] = "key:" + base64.b64encode(bytes(range(32))).decode()
    a.bucket()
    lab.mc("event", "add", "a/bucket", hook.start().attach(a, "auth_token=first"), "--event", "put")
    a.add_peer(b.start())
    set_role(b, "passive")
    a.sync(peers=True)
    assert not [line for line in b.warnings() if "notify_webhook" in line]
    hook.attach(a, "auth_token=second-token")
    a.sync(peers=True)
    a.stop()

    set_role(b.restart(), "active")
    b.s3().put_object(Bucket="bucket", Key="after", Body=b"x")
    hook.wait_for("Created:Put", "after")
    assert hook.requests[-1][1]["Authorization"] == "Bearer second-token"
    hook.attach(b, "auth_token=own")
    post_form(b.s3().generate_presigned_post("bucket", "posted"), b"x")
    hook.wait_for("Created:Post", "posted")
    assert hook.requests[-1][1]["Authorization"] == "Bearer own"
    b.stop()
    files = (path for path in b.drives[0].rglob("*") if path.is_file())
    assert not any(b"second-token" in path.read_bytes() for path in files)

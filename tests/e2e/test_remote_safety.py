"""A mount of a URL keeps what an object had, and loses nothing to a store's weak spots."""

import os
import re
import shutil
import threading

import pytest

from harness import random_bytes, run, wait_until, write_synced
from master_keys import master_key
from remote_mounts import BUCKET, Proxy, RemoteMount, content_of

MIB = 1 << 20
KEY = master_key("main", 0)


@pytest.fixture
def minio(lab):
    minio = lab.minio()
    minio.env["MINIO_KMS_SECRET_KEY"] = KEY
    minio.start().s3().create_bucket(Bucket=BUCKET)
    return minio


def stored_keys(server):
    return [it["Key"] for it in server.s3().list_objects_v2(Bucket=BUCKET).get("Contents", [])]


@pytest.mark.parametrize("store", ["minio", "minio-kms", "xlfs"])
def test_a_change_keeps_encryption_tags_and_headers(lab, request, store):
    if store == "xlfs":
        server = lab.site()
        server.env["XLFS_KMS_SECRET_KEY"] = KEY
        server.start().bucket(BUCKET)
    else:
        server = request.getfixturevalue("minio")
    s3 = server.s3()
    kept = {
        "ServerSideEncryption": "AES256",
        "ContentType": "text/x-own",
        "CacheControl": "private",
    }
    if store == "minio-kms":
        kept |= {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "arn:aws:kms:main"}
    sizes = {"empty": 0, "small": 3000, "large": 7 * MIB}
    changes = {"moved": "mv $1.0 $1", "appended": "echo >>$1", "closed": "chmod 600 $1"}
    changes["swapped"] = "mv $1 t; mv $1.0 $1; mv t $1.0"
    names = {f"{size}-{change}": (size, change) for size in sizes for change in changes}
    for name, (size, _) in names.items():
        for key in (name, f"{name}.0"):
            body = (b"attack at dawn. " * MIB)[: sizes[size]]
            s3.put_object(Bucket=BUCKET, Key=key, Body=body, Tagging="class=a%20b", **kept)
    s3.put_object(Bucket=BUCKET, Key="saved", Body=b"old", **kept)

    mount = RemoteMount(lab, [server.url]).start()
    for name, (_, change) in names.items():
        run("sh", "-ec", f"cat $1 >/dev/null; {changes[change]}", "-", name, cwd=mount.mnt)
    run("sh", "-ec", "echo new >t; mv t saved", cwd=mount.mnt)
    mount.stop()

    for key in stored_keys(server):
        if key.startswith(".xlfs.sys/root"):
            continue
        head = s3.head_object(Bucket=BUCKET, Key=key)
        assert head.get("ServerSideEncryption") == kept["ServerSideEncryption"], key
        if key != "saved":
            assert {field: head.get(field) for field in kept} == kept, key
            tags = s3.get_object_tagging(Bucket=BUCKET, Key=key)["TagSet"]
            assert tags == [{"Key": "class", "Value": "a b"}], key
    assert run("grep", "-rl", "attack at dawn", mount.cache, mount.state, check=False).stdout == ""


def test_a_removed_tree_stays_removed_in_a_versioned_bucket(lab, minio):
    minio.s3().put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    for key in ("theirs/a/b/f", "kept/a/b/f"):
        minio.s3().put_object(Bucket=BUCKET, Key=key, Body=b"x")
    mount = RemoteMount(lab, [minio.url]).start()
    (mount.mnt / "ours/a/b").mkdir(parents=True)
    (mount.mnt / "ours/a/b/f").write_text("x")
    mount.sync()
    for name in ("ours", "theirs"):
        shutil.rmtree(mount.mnt / name)
    assert os.listdir(mount.restart().mnt) == ["kept"]
    assert (mount.mnt / "kept/a/b/f").read_text() == "x"


@pytest.mark.parametrize("size", [0, 3000, 12 * MIB])
@pytest.mark.parametrize("change", ["chmod 600 $1", "echo >>$1"])
def test_a_crash_during_a_send_that_costs_minio_the_object_loses_nothing(lab, minio, size, change):
    minio.s3().put_object(Bucket=BUCKET, Key="f", Body=random_bytes(size))
    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start()
        broke_off = threading.Event()

        # As a cluster does when the connection breaks while it takes new bytes for a key.
        def breaks(method, target, headers):
            is_put = (
                method == "PUT" and target == f"/{BUCKET}/f" and "x-amz-copy-source" not in headers
            )
            if not is_put and not (method == "POST" and f"/{BUCKET}/f?uploadId" in target):
                return False
            # The dying mount may try again, and that must not hit the mount that follows it.
            if not broke_off.is_set():
                minio.s3().delete_object(Bucket=BUCKET, Key="f")
                mount.process.kill()
                broke_off.set()
            return True

        proxy.intercepts = breaks
        run("sh", "-ec", change, "-", mount.mnt / "f")
        mount.xlfs("sync", mount.mnt, check=False)
        assert broke_off.is_set() == change.startswith("echo")
        mount.kill()
        proxy.intercepts = lambda *_: False
        mount.start().stop()
    assert content_of(minio, "f") == random_bytes(size) + (b"\n" if broke_off.is_set() else b"")
    assert stored_keys(minio) == ["f"]


def test_a_removal_does_not_take_another_hosts_write(lab, minio):
    minio.s3().put_object(Bucket=BUCKET, Key="f", Body=b"old")
    writer = RemoteMount(lab, [minio.url], "writer").start()
    with Proxy(minio) as proxy:
        remover = RemoteMount(lab, [proxy.url], "remover").start()

        def lets_the_writer_in(method, target, _):
            if (method, target) == ("DELETE", f"/{BUCKET}/f"):
                proxy.intercepts = lambda *_: False
                (writer.mnt / "f").write_text("new")
                wait_until(lambda: content_of(minio, "f") == b"new")
            return False

        proxy.intercepts = lets_the_writer_in
        (remover.mnt / "f").unlink()
        remover.stop()
    writer.stop()
    assert content_of(minio, "f") == b"new"
    assert not [key for key in stored_keys(minio) if "removing" in key]


@pytest.mark.parametrize("fault", ["refuses", "lists late"])
def test_a_change_that_has_no_safe_way_waits_for_versioning(lab, minio, fault):
    with Proxy(minio) as proxy:
        proxy.is_plain = True
        mount = RemoteMount(lab, [proxy.url]).start()
        write_synced(mount.mnt / "f", b"x")
        if fault == "refuses":
            proxy.refusal, proxy.refuses = 403, lambda _, target: "/removing-" in target
        else:
            notices = rb"<Contents><Key>[^<]*removing-.*?</Contents>"
            proxy.edits = lambda _, __, reply: (*reply[:2], re.sub(notices, b"", reply[2]))
        (mount.mnt / "f").unlink()
        refusal = mount.xlfs("sync", mount.mnt, check=False).stderr
        assert f"mc version enable ALIAS/{BUCKET}" in refusal and "f" in stored_keys(minio)

        lab.mc("version", "enable", f"minio/{BUCKET}")
        wait_until(lambda: not mount.xlfs("sync", mount.mnt, check=False).returncode)
        mount.stop()
    assert "f" not in stored_keys(minio)


def test_a_private_directory_is_stored_before_what_is_in_it(lab, minio):
    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start()
        (mount.mnt / "p").mkdir(0o700)
        for number in range(20):
            (mount.mnt / f"p/{number}").write_text("s")
        mount.sync()
        exposed = []

        def watch(method, target, _):
            if method == "PUT" and target == f"/{BUCKET}/q/":
                exposed.extend(key for key in stored_keys(minio) if re.match(r"q/.", key))
            if method == "DELETE" and target == f"/{BUCKET}/p/":
                exposed.extend(key for key in stored_keys(minio) if re.match(r"p/.", key))
            return False

        proxy.intercepts = watch
        (mount.mnt / "p").rename(mount.mnt / "q")
        mount.stop()
    assert exposed == []

"""A mount of a remote store: what it stores, how much it asks, and what other tools wrote."""

import os
import shutil
import stat
import time

import pytest

from harness import (
    REAL_TREE,
    ROOT_PASSWORD,
    ROOT_USER,
    assert_same_tree,
    errno_of,
    is_mounted,
    random_bytes,
    run,
    snapshot,
    tool,
    wait_until,
    write_synced,
)
from remote_mounts import BUCKET, KEYS, Proxy, RemoteMount, content_of

MIB = 1 << 20


def test_rsync_copies_a_real_tree_to_a_site_and_a_walk_asks_nothing_per_file(lab, site):
    mount = RemoteMount(lab, [site.url]).start()
    run("rsync", "-a", f"{REAL_TREE}/", mount.mnt)
    mount.sync()
    assert_same_tree(REAL_TREE, site.mnt / BUCKET)

    directories = [files for _, _, files in os.walk(REAL_TREE)]
    assert sum(map(len, directories)) > 10 * len(directories)
    mount.restart("freshness=1h")
    run("find", mount.mnt, "-printf", "%s %m\n")
    cold = mount.requests()
    assert cold <= 3 * len(directories)
    run("find", mount.mnt, "-printf", "%s %m\n")
    assert mount.requests() == cold
    assert_same_tree(REAL_TREE, mount.mnt)


def test_attributes_outlast_a_remount_in_the_cache_where_listings_lack_them(lab):
    minio = lab.minio().start()
    s3 = minio.s3()
    s3.create_bucket(Bucket=BUCKET)
    for number in range(30):
        s3.put_object(Bucket=BUCKET, Key=f"d/f{number}", Body=b"x", Metadata={"mode": "33184"})
    # Times are in whole seconds, so only an object that has aged a little can be vouched for.
    aged = time.time() + 2.1
    wait_until(lambda: time.time() > aged)

    with Proxy(minio) as proxy:
        proxy.is_plain = True
        mount = RemoteMount(lab, [proxy.url]).start()

        def modes():
            return sorted(path.stat().st_mode & 0o777 for path in (mount.mnt / "d").iterdir())

        assert modes() == [0o640] * 30
        assert proxy.count("HEAD", "/d/f") >= 30
        mount.stop()
        s3.copy_object(
            Bucket=BUCKET,
            Key="d/f7",
            CopySource=f"{BUCKET}/d/f7",
            Metadata={"mode": "33152"},
            MetadataDirective="REPLACE",
        )
        proxy.requests.clear()
        mount.start()
        assert modes() == [0o600] + [0o640] * 29
        assert proxy.count("HEAD", "/d/f") == proxy.count("HEAD", "/d/f7") > 0
        mount.stop()


def test_a_directory_of_many_pages_lists_and_looks_up_odd_names(lab):
    site = lab.site(drives=1).start()
    names = {f"{number:04}" for number in range(2100)} | {"a b", "a+b", "a%20b", "<&>\x01", "é\n"}
    directory = site.bucket(BUCKET) / "big"
    (directory / "1000.d").mkdir(parents=True)
    for name in names:
        (directory / name).touch()
    site.sync()

    mount = RemoteMount(lab, [site.url]).start("freshness=1h")
    big = mount.mnt / "big"
    assert (big / "1000.d").is_dir()
    assert all((big / name).is_file() and not (big / f"{name}x").exists() for name in sorted(names))
    assert mount.requests() < 100
    assert set(os.listdir(big)) == names | {"1000.d"}


def test_a_large_directory_stays_whole_as_its_listing_expires(lab):
    minio = lab.minio(drives=1).start()
    s3 = minio.s3()
    s3.create_bucket(Bucket=BUCKET)
    names = [f"{number:03}" for number in range(300)]
    for name in ["", *names]:
        s3.put_object(Bucket=BUCKET, Key=f"big/{name}", Body=b"")

    with Proxy(minio) as proxy:
        mount = RemoteMount(lab, [proxy.url]).start("freshness=1s")

        def was_asked_for_its_marker_alone_twice():
            assert all((mount.mnt / "big" / name).exists() for name in names[::25])
            return proxy.count("GET", r"max-keys=\d&.*prefix=big") >= 2

        wait_until(was_asked_for_its_marker_alone_twice)
        assert os.listdir(mount.mnt / "big") == names
        mount.stop()


def test_a_file_may_take_the_name_of_a_directory_that_is_moving_away(lab):
    """MinIO lists nothing below the name of an object."""
    minio = lab.minio(drives=1).start()
    mount = RemoteMount(lab, [minio.url]).start()
    make_tree(mount.mnt / "old")
    write_synced(mount.mnt / "old/file", b"text")
    expected = snapshot(mount.mnt / "old")
    mount.restart("freshness=0")
    (mount.mnt / "old").rename(mount.mnt / "new")
    write_synced(mount.mnt / "old", b"a file")
    mount.restart()
    assert snapshot(mount.mnt / "new") == expected
    assert (mount.mnt / "old").read_bytes() == b"a file"


def test_the_store_copies_what_a_rename_or_a_patch_leaves_unchanged(lab):
    minio = lab.minio().start()
    mount = RemoteMount(lab, [minio.url]).start()
    data = bytearray(random_bytes(40 * MIB))
    write_synced(mount.mnt / "big", data)
    assert content_of(minio, "big") == data

    mount.restart()
    (mount.mnt / "big").rename(mount.mnt / "moved")
    mount.sync()
    (mount.mnt / "moved").chmod(0o600)
    mount.sync()
    assert mount.traffic()["sent_bytes"] + mount.traffic()["received_bytes"] < 2 * MIB

    with open(mount.mnt / "moved", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"patch", 22 * MIB)
        os.fsync(file.fileno())
    data[22 * MIB : 22 * MIB + 5] = b"patch"
    assert content_of(minio, "moved") == data
    assert mount.traffic()["sent_bytes"] < 6 * MIB
    assert (mount.mnt / "moved").read_bytes() == data
    assert "Uploads" not in minio.s3().list_multipart_uploads(Bucket=BUCKET)


def test_an_open_file_outlives_its_name(lab):
    site = lab.site(mount=False).start()
    mount = RemoteMount(lab, [site.url]).start("cache_size=0")
    data = random_bytes(7 * MIB)
    names = ["removed", "renamed", "replaced"]
    for name in names:
        site.s3().put_object(Bucket=BUCKET, Key=name, Body=data)
    mount.restart("cache_size=0")
    files = [open(mount.mnt / name, "rb") for name in names]

    (mount.mnt / "removed").unlink()
    (mount.mnt / "renamed").rename(mount.mnt / "elsewhere")
    (mount.mnt / "new").write_text("new")
    (mount.mnt / "new").rename(mount.mnt / "replaced")
    mount.sync()
    assert content_of(site, "replaced") == b"new"
    for file in files:
        with file:
            assert file.read() == data


def test_inodes_xattrs_and_acls_are_kept_and_what_cannot_be_is_refused(lab):
    minio = lab.minio().start()
    mount = RemoteMount(lab, [minio.url]).start()
    file = mount.mnt / "file"
    file.write_text("text")
    run(tool("setfacl"), "-m", "u:1234:rw", file)
    os.setxattr(file, "user.binary", b"\0\r\n\xff")
    assert errno_of(os.link, file, mount.mnt / "link") == "EPERM"
    assert errno_of(os.setxattr, file, "user.large", b"x" * 2048) == "ENOSPC"

    # The largest that is accepted must be sendable, with the longest times too.
    def accepts(size):
        try:
            os.setxattr(file, "user.large", b"x" * size)
        except OSError:
            return False
        return True

    largest = next(size for size in range(1500, 0, -1) if accepts(size))
    assert largest > 1000
    os.utime(file, ns=(-(2**62), 2**62))
    deep = mount.mnt.joinpath(*["d" * 200] * 5)
    deep.mkdir(parents=True)
    (deep / ("f" * 19)).write_text("fits")
    assert errno_of((deep / ("f" * 20)).touch) == "ENAMETOOLONG"
    assert errno_of(os.rename, mount.mnt / ("d" * 200), mount.mnt / ("d" * 201)) == "ENAMETOOLONG"
    inode = file.stat().st_ino
    mount.stop()

    minio.s3().copy_object(Bucket=BUCKET, Key="copy", CopySource=f"{BUCKET}/file")
    other = RemoteMount(lab, [minio.url], "other").start()
    file = other.mnt / "file"
    assert file.stat().st_ino == inode != (other.mnt / "copy").stat().st_ino
    assert os.getxattr(file, "user.binary") == b"\0\r\n\xff"
    assert os.getxattr(file, "user.large") == b"x" * largest
    assert "user:1234:rw-" in run(tool("getfacl"), "-n", file).stdout
    assert (other.mnt / deep.relative_to(mount.mnt) / ("f" * 19)).read_text() == "fits"


def test_without_a_bucket_the_root_holds_them_all(lab):
    minio = lab.minio().start()
    minio.s3().create_bucket(Bucket="old")
    mount = RemoteMount(lab, [minio.url], options=[]).start()
    (mount.mnt / "new").mkdir(mode=0o700)
    (mount.mnt / "new/file").write_text("text")
    mount.restart()
    assert os.listdir(mount.mnt) == ["new", "old"]
    assert os.listdir(mount.mnt / "new") == ["file"]
    assert (mount.mnt / "new").stat().st_mode & 0o777 == 0o700
    shutil.rmtree(mount.mnt / "new")
    assert [one["Name"] for one in minio.s3().list_buckets()["Buckets"]] == ["old"]

    assert f"Store:    {minio.url}" in mount.xlfs("status", mount.mnt).stdout
    for command in (["heal"], ["owed"], ["sync", "--peers"]):
        refused = mount.xlfs(*command, mount.mnt, check=False)
        assert refused.returncode == 1 and "a mount of a URL" in refused.stderr


def make_tree(root):
    (root / "dir/empty").mkdir(parents=True)
    (root / "dir/script").write_text("#!/bin/sh\n")
    (root / "dir/script").chmod(0o750)
    (root / "dir").chmod(0o711)
    (root / "link").symlink_to("dir/script")
    os.utime(root / "dir/script", (1_500_000_000, 1_400_000_000))


def assert_script_is_whole(root):
    status = (root / "link").stat()
    assert os.readlink(root / "link") == "dir/script"
    assert stat.filemode(status.st_mode) == "-rwxr-x---"
    assert (status.st_uid, status.st_gid, status.st_mtime) == (1234, 5678, 1_400_000_000)
    assert (root / "dir/empty").is_dir()


@pytest.mark.root
def test_trees_of_s3fs_rclone_and_plain_clients_show_as_they_were_written(lab):
    minio = lab.minio().start()
    s3 = minio.s3()
    s3.create_bucket(Bucket=BUCKET)
    source, theirs = lab.directory / "source", lab.directory / "s3fs"
    make_tree(source)
    os.chown(source / "dir/script", 1234, 5678)
    theirs.mkdir()
    keys = {"AWSACCESSKEYID": ROOT_USER, "AWSSECRETACCESSKEY": ROOT_PASSWORD}
    s3fs = lab.spawn(
        *(tool("s3fs"), BUCKET, theirs, "-f", "-o", f"url={minio.url},use_path_request_style"),
        log=minio.directory / "s3fs.log",
        env=keys | KEYS | {"HOME": lab.directory},
    )
    wait_until(lambda: is_mounted(theirs), "s3fs")
    run("rsync", "-a", f"{source}/", theirs / "s3fs")
    settings = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": minio.url}
    settings |= {"ACCESS_KEY_ID": ROOT_USER, "SECRET_ACCESS_KEY": ROOT_PASSWORD}
    run(
        *(tool("rclone"), "copy", "--metadata", "--links", "--create-empty-src-dirs"),
        *("--s3-directory-markers", "--config", "", source, f"store:{BUCKET}/rclone"),
        env={f"RCLONE_CONFIG_STORE_{name}": value for name, value in settings.items()},
    )
    s3.put_object(Bucket=BUCKET, Key="plain/deep/file", Body=b"plain")

    mount = RemoteMount(lab, [minio.url]).start("uid=7", "gid=8", "umask=027")
    assert snapshot(mount.mnt / "s3fs") == snapshot(source)
    assert_script_is_whole(mount.mnt / "s3fs")
    assert_script_is_whole(mount.mnt / "rclone")
    assert os.listdir(mount.mnt / "rclone") == ["dir", "link"]
    status = (mount.mnt / "plain/deep/file").stat()
    assert (stat.filemode(status.st_mode), status.st_uid, status.st_gid) == ("-rw-r-----", 7, 8)
    written = s3.head_object(Bucket=BUCKET, Key="plain/deep/file")["LastModified"]
    assert status.st_mtime == written.timestamp()
    assert stat.filemode((mount.mnt / "plain/deep").stat().st_mode) == "drwxr-x---"

    # What xlfs changes of them, s3fs reads.
    os.lchown(mount.mnt / "rclone/link", 5, 5)
    (mount.mnt / "rclone/own.rclonelink").write_text("a file")
    mount.sync()
    (mount.mnt / "rclone").rename(mount.mnt / "moved")
    mount.restart()
    assert "Contents" not in s3.list_objects_v2(Bucket=BUCKET, Prefix="rclone")
    assert (mount.mnt / "moved/own.rclonelink").read_text() == "a file"
    assert_script_is_whole(theirs / "moved")
    s3fs.terminate()


def test_the_cache_spares_downloads_stays_in_bounds_and_may_be_damaged(lab):
    site = lab.site(mount=False).start()
    mount = RemoteMount(lab, [site.url], options=[f"bucket={BUCKET}", "cache_size=8MiB"]).start()
    files = {f"f{number}": random_bytes(MIB + 100, number) for number in range(12)}
    for name, data in files.items():
        (mount.mnt / name).write_bytes(data)

    def downloaded(names):
        mount.restart()
        assert all((mount.mnt / name).read_bytes() == files[name] for name in names)
        return mount.traffic()["received_bytes"] // MIB

    assert downloaded(files) == 12
    assert downloaded(["f10", "f11"]) == 0
    (database,) = mount.cache.glob("*/*.sqlite")
    assert 4 * MIB < database.stat().st_size <= 8 * MIB
    files["f11"] = random_bytes(MIB + 100, "other")
    site.s3().put_object(Bucket=BUCKET, Key="f11", Body=files["f11"])
    assert downloaded(["f10", "f11"]) == 1

    for first in (100_000, 0):
        with open(database, "r+b") as file:
            for offset in range(first, database.stat().st_size, 100_000):
                os.pwrite(file.fileno(), b"damage", offset)
        assert downloaded(files) == 12
    shutil.rmtree(mount.cache)
    assert downloaded(["f0"]) == 1

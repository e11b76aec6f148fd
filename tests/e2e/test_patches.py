"""A small change to a large file is stored and sent as a patch, and all that reads it agrees."""

import json
import os
import random
import sys

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from groups import last_cut, now, running, standby_pair
from harness import random_bytes, run, wait_until
from master_keys import master_key
from remote_mounts import BUCKET, RemoteMount

KIB, MIB = 1 << 10, 1 << 20


def edit(path, offset, data):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), data, offset)
    return path.read_bytes()


def kept_bytes(site):
    """Without the files that all holes of the site share. du counts each file where it first is."""
    paths = [drive / name for name in (".xlfs.sys", "bucket") for drive in site.drives]
    lines = run("du", "-sB1", *paths).stdout.splitlines()[len(site.drives) :]
    return sum(int(line.split()[0]) for line in lines)


def get(server, key, bucket="bucket", **more):
    return server.s3().get_object(Bucket=bucket, Key=key, **more)["Body"].read()


def store_patched(site, path, count=3):
    """Gives each state of the file, oldest first."""
    path.write_bytes(random_bytes(20 * MIB, path.name))
    states = [path.read_bytes()]
    for number in range(count):
        site.sync()
        states.append(edit(path, number * 5 * MIB + 7, random_bytes(5000, number)))
    site.sync()
    return states


@pytest.fixture(params=["plain", "encrypted"])
def standby(request, lab):
    a, b = lab.site("a"), lab.site("b")
    for number, site in enumerate((a, b)):
        site.env["XLFS_KMS_SECRET_KEY"] = master_key("main", number)
        site.start()
    a.add_peer(b)
    a.bucket()
    if request.param == "encrypted":
        lab.mc("encrypt", "set", "sse-s3", "a/bucket")
    a.sync(peers=True)
    return a, b


def test_all_that_reads_or_moves_a_version_works_on_a_patch(standby):
    a, b = standby
    bucket = a.mnt / "bucket"
    states = store_patched(a, bucket / "file")
    a.sync(peers=True)
    sent = a.peer(b)["sent_bytes"]
    assert sent < 21 * MIB
    assert "Unfolded:" in a.xlfs("status", a.mnt).stdout
    for site in standby:
        unfolded = site.status()["unfolded"]
        assert unfolded["files"] == 1 and 15000 < unfolded["bytes"] < 16000
        ids = [version["version_id"] for version in site.versions(site.mnt / "bucket/file")]
        assert [get(site, "file", VersionId=id) for id in ids] == states[::-1]
        assert get(site, "file", Range="bytes=5-6000") == states[-1][5:6001]

    (bucket / "file").rename(bucket / "moved")
    os.link(bucket / "moved", bucket / "link")
    linked = edit(bucket / "link", 100, b"through the link")
    a.sync()
    a.s3().copy_object(Bucket="bucket", Key="copy", CopySource="bucket/moved")
    a.xlfs("restore", bucket / "file", ids[1])
    a.sync(peers=True)
    expected = {"file": states[-2], "moved": linked, "link": linked, "copy": linked}
    for site in standby:
        assert {key: (site.mnt / "bucket" / key).read_bytes() for key in expected} == expected
        healed = json.loads(site.xlfs("heal", site.mnt, "--deep", "--json").stdout)
        assert healed["keys_healed"] == healed["versions_lost"] == 0
    a.xlfs("peer", "verify", a.mnt, "b", "--deep")

    # Each site folds by itself, and the next patch still fits.
    b.restart()
    assert b.status()["unfolded"] == {"files": 0, "bytes": 0}
    sent = a.peer(b)["sent_bytes"]
    last = edit(bucket / "file", 9 * MIB, b"after the fold")
    a.sync(peers=True)
    assert (b.mnt / "bucket/file").read_bytes() == last
    assert a.peer(b)["sent_bytes"] - sent < 16 * KIB
    a.xlfs("peer", "verify", a.mnt, "b", "--deep")


def test_a_peer_that_was_away_gets_only_what_changed_in_an_open_file(lab):
    a, b, link = standby_pair(lab)
    path = a.mnt / "bucket/table"
    path.write_bytes(random_bytes(40 * MIB))
    a.sync(peers=True)
    sent = a.peer(b)["sent_bytes"]
    link.cut()
    seeded = random.Random(1)
    with open(path, "r+b", buffering=0) as table:
        for number in range(30):
            os.pwrite(table.fileno(), random_bytes(8 * KIB, number), seeded.randrange(39 * MIB))
            a.sync()
        link.mend()
        a.sync(peers=True)
        assert (last_cut(b, a) / "bucket/table").read_bytes() == path.read_bytes()
    assert a.peer(b)["sent_bytes"] - sent < MIB


def test_a_sparse_file_takes_the_space_of_its_data(lab, site):
    bucket, source = site.bucket(), lab.directory / "image"
    with open(source, "wb") as image:
        for number in range(10):
            os.pwrite(image.fileno(), b"data", number * 30 * MIB)
    run("rsync", "--sparse", source, bucket)
    (bucket / "punched").write_bytes(random_bytes(20 * MIB))
    site.sync()
    run("fallocate", "-p", "-o", 100 * KIB, "-l", 20 * MIB - 200 * KIB, bucket / "punched")
    punched = (bucket / "punched").read_bytes()
    site.sync()
    wait_until(lambda: kept_bytes(site) < 2 * MIB, "the hole to be freed")
    site.restart()
    # Ten steps of 64 KiB and two of 128 KiB, with parity and metadata.
    assert kept_bytes(site) < 2.5 * MIB
    assert (bucket / "image").stat().st_blocks * 512 <= 10 * 64 * KIB
    run("cmp", source, bucket / "image")
    assert (bucket / "punched").read_bytes() == punched


def test_minio_serves_every_current_file_after_a_clean_stop(lab):
    site = lab.site(options=["history=1d"]).start()
    bucket = site.bucket()
    expected = {"file": store_patched(site, bucket / "file")[-1]}
    (bucket / "small").write_bytes(random_bytes(200 * KIB))
    site.sync()
    expected["small"] = edit(bucket / "small", 5, b"edit")
    with open(bucket / "sparse", "wb") as sparse:
        for number in range(3):
            os.pwrite(sparse.fileno(), b"data", number * 10 * MIB)
    expected["sparse"] = (bucket / "sparse").read_bytes()
    site.sync()
    assert site.status()["unfolded"]["files"] == 3
    site.stop()
    minio = lab.minio(drives=site).start()
    assert {key: get(minio, key) for key in expected} == expected


@pytest.mark.parametrize("history", [[], ["history=1d"]])
def test_after_a_kill_minio_serves_no_wrong_bytes_and_its_heal_harms_nothing(lab, history):
    site = lab.site(options=history).start()
    bucket = site.bucket()
    states = store_patched(site, bucket / "file")
    (bucket / "plain").write_text("plain")
    site.sync()
    ids = [it["version_id"] for it in site.versions(bucket / "file")] if history else []
    site.kill()

    minio = lab.minio(drives=site).start()
    assert get(minio, "plain") == b"plain"
    with pytest.raises((ClientError, BotoCoreError)):
        get(minio, "file")
    listed = minio.s3().list_object_versions(Bucket="bucket", Prefix="file")["Versions"]
    assert len(listed) == 4
    for version in listed:
        for byte_range in ("bytes=0-", "bytes=3-99"):
            try:
                served = get(minio, "file", VersionId=version["VersionId"], Range=byte_range)
            except (ClientError, BotoCoreError):
                continue
            assert version["VersionId"] == ids[-1] and served in (states[0], states[0][3:100])
    lab.mc("admin", "heal", "--recursive", "--scan=deep", "--remove", "--json", "minio/bucket")
    minio.stop()

    site.start()
    assert (bucket / "file").read_bytes() == states[-1]
    assert [get(site, "file", VersionId=id) for id in ids] == states[::-1][: len(ids)]
    site.stop()
    assert get(minio.start(), "file") == states[-1]


def test_a_minio_peer_gets_whole_versions(lab, site):
    minio = lab.minio().start()
    site.add_peer(minio)
    states = store_patched(site, site.bucket() / "file", 1)
    site.sync(peers=True)
    assert get(minio, "file") == states[-1]


@pytest.mark.parametrize("encrypts", [False, True])
def test_a_mount_of_a_site_s_url_sends_patches(lab, encrypts):
    site = lab.site()
    site.env["XLFS_KMS_SECRET_KEY"] = master_key("main", 0)
    site.start().bucket(BUCKET)
    if encrypts:
        lab.mc("encrypt", "set", "sse-s3", f"a/{BUCKET}")
    host = RemoteMount(lab, [site.url]).start()
    expected = bytearray(random_bytes(40 * MIB))
    (host.mnt / "file").write_bytes(expected)
    host.sync()
    sent = host.traffic()["sent_bytes"]
    with open(host.mnt / "file", "r+b", buffering=0) as file:
        for number in range(20):
            offset = number * 2 * MIB + 5
            expected[offset : offset + 4 * KIB] = page = random_bytes(4 * KIB, number)
            os.pwrite(file.fileno(), page, offset)
            os.fsync(file.fileno())
            assert get(site, "file", BUCKET, Range=f"bytes={offset}-{offset + 4 * KIB - 1}") == page
        file.truncate(39 * MIB)
    host.sync()
    assert host.traffic()["sent_bytes"] - sent < 200 * KIB
    for path in (host.mnt / "file", site.mnt / BUCKET / "file"):
        assert path.read_bytes() == expected[: 39 * MIB]


def test_a_put_of_a_bad_patch_is_refused_and_changes_nothing(site):
    site.bucket()
    etag = site.s3().put_object(Bucket="bucket", Key="k", Body=b"0123456789")["ETag"]

    def put(table, data=b"", size=10, expected=etag):
        def add_headers(request, **_):
            request.headers["x-minio-xlfs-patched-size"] = str(size)
            request.headers["If-Match"] = expected

        s3 = site.s3()
        s3.meta.events.register("before-sign.s3.PutObject", add_headers)
        body = len(table).to_bytes(4, "little") + table + data
        try:
            s3.put_object(Bucket="bucket", Key="k", Body=body)
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]
        return 200

    # Eight bytes of the base, and two of the pack.
    sound = bytes([1, 2, 8, 3, 0, 2, 1])
    assert put(sound, b"ab", expected='"other"') == 412
    assert put(sound, b"abc") == put(sound, b"ab", size=11) == put(b"garbage") == 400
    moved, past_the_end = bytes([1, 2, 8, 3, 2, 2, 1]), bytes([1, 1, 11, 3, 0])
    assert put(moved, b"ab") == put(past_the_end, size=11) == 400
    runs = 1 << 20
    assert put(bytes([1, 0x80, 0x80, 0x40]) + bytes([1, 0]) * runs, size=runs) == 400
    assert get(site, "k") == b"0123456789"
    assert put(sound, b"ab") == 200
    assert get(site, "k") == (site.mnt / "bucket/k").read_bytes() == b"01234567ab"


@pytest.mark.parametrize("start_bytes", [0, 3 * MIB])
def test_tail_on_a_peer_follows_a_log(lab, start_bytes):
    a, b, _ = standby_pair(lab)
    log = a.mnt / "bucket/log"
    log.write_bytes(random_bytes(start_bytes) + b"\nfirst\n")
    a.sync(peers=True)
    output, lines = lab.directory / "programs/output.log", "first\n"
    with running(lab, "tail", "-n1", "-s0.1", "-f", b.mnt / "bucket/log"):
        for number in range(4):
            wait_until(lambda lines=lines: output.read_text() == lines, f"line {number}")
            with open(log, "a") as file:
                file.write(line := f"line {number}\n")
            lines += line
        wait_until(lambda: output.read_text() == lines, "the last line")


def test_a_reader_on_a_peer_keeps_its_version_when_bytes_are_overwritten(lab):
    a, b, _ = standby_pair(lab)
    states = store_patched(a, a.mnt / "bucket/file", 0)
    a.sync(peers=True)
    with open(b.mnt / "bucket/file", "rb") as reader:
        changed = edit(a.mnt / "bucket/file", 20 * MIB - 2, b"over the end")
        a.sync(peers=True)
        assert reader.read() == states[0]
        assert (b.mnt / "bucket/file").read_bytes() == changed


COUNTER = """
import itertools, os, sys, time
files = [os.open(path, os.O_WRONLY) for path in sys.argv[1:]]
for number in itertools.count(1):
    for file in files:
        os.pwrite(file, b"%12d" % number, 0)
    time.sleep(0.01)
"""


def test_the_history_takes_open_files_back_to_a_moment_on_both_sites(lab):
    a, b, _ = standby_pair(lab, "history=1d")
    paths = [a.mnt / "bucket" / name for name in ("first", "second")]
    for path in paths:
        path.write_bytes(b"%12d" % 0 + random_bytes(MIB))

    def counts(directory):
        return [int((directory / path.name).read_bytes()[:12]) for path in paths]

    def await_cuts(count):
        for _ in range(count):
            seen = a.peer(b)["watermark"]
            wait_until(lambda seen=seen: a.peer(b)["watermark"] != seen, "a cut", interval=0.1)

    with running(lab, sys.executable, "-c", COUNTER, *paths):
        least = wait_until(lambda: counts(a.mnt / "bucket")[1], "the first write")
        a.sync(peers=True)
        await_cuts(3)
        then = now()
        most = counts(a.mnt / "bucket")[0]
        await_cuts(3)
    a.sync(peers=True)

    def versions_in_keys(site):
        return len(site.s3().list_object_versions(Bucket="bucket")["Versions"])

    for site in (a, b):
        wait_until(lambda site=site: versions_in_keys(site) <= 4, "checkpoints to move", 60, 0.2)
    second = then[:19] + "Z"
    shown = counts(a.mnt / ".at" / second / "bucket")
    assert least <= shown[1] <= shown[0] <= min(most, shown[1] + 1)
    assert counts(b.mnt / ".at" / second / "bucket") == shown
    a.xlfs("restore", a.mnt / "bucket", "--at", then, "--yes")
    restored = counts(a.mnt / "bucket")
    assert shown[1] <= restored[1] <= restored[0] <= min(most, restored[1] + 1)

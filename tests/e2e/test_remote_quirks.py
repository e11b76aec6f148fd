"""Stores that cannot be run here, played by a proxy as their makers describe them."""

import errno
import os
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import random_bytes, write_synced
from remote_mounts import BUCKET, Proxy, RemoteMount, content_of, error_reply, keys_in

MIB = 1 << 20


@pytest.fixture
def minio(lab):
    server = lab.minio(drives=1).start()
    server.s3().create_bucket(Bucket=BUCKET)
    return server


@pytest.fixture
def proxy(lab, minio):
    with Proxy(minio) as proxy:
        yield proxy
        lab.stop_mounts()


def change_in_every_way(mount, minio):
    large = random_bytes(17 * MIB)
    for content in (b"first", b"second"):
        write_synced(mount.mnt / "small", content)
        write_synced(mount.mnt / "large", large + content)
    write_synced(mount.mnt / "doomed", b"")
    (mount.mnt / "small").chmod(0o600)
    (mount.mnt / "doomed").unlink()
    mount.sync()
    assert keys_in(minio) == {"small", "large"}
    assert content_of(minio, "small") == b"second"
    assert content_of(minio, "large") == large + b"second"
    assert mount.traffic()["conflicts"] == 0


def test_a_store_that_refuses_conditions_takes_writes(lab, minio, proxy):
    """As Backblaze B2 and Swift do."""

    def refuse(method, _, headers, __):
        if method not in ("GET", "HEAD") and ("If-Match" in headers or "If-None-Match" in headers):
            return error_reply(501, "NotImplemented")

    proxy.answers = refuse
    mount = RemoteMount(lab, [proxy.url]).start()
    assert mount.traffic()["store"]["conditions"]["put"] == "refused"
    change_in_every_way(mount, minio)


def test_a_store_that_matches_no_quoted_etag_takes_overwrites(lab, minio, proxy):
    def refuse(method, _, headers, __):
        if method in ("PUT", "POST") and headers.get("If-Match", "").startswith('"'):
            return error_reply(412, "PreconditionFailed")

    proxy.answers = refuse
    mount = RemoteMount(lab, [proxy.url]).start()
    assert mount.traffic()["store"]["quoted_etags"] is False
    change_in_every_way(mount, minio)


def test_an_upload_declares_its_checksum_evens_its_parts_and_outlasts_a_conflict(lab, minio, proxy):
    """AWS asks for the first, and may answer with the last. R2 asks for the second."""
    declared, sizes, conflicts, faults = [], {}, [], []

    def watch(method, target, headers, body):
        query = parse_qs(urlsplit(target).query, keep_blank_values=True)
        if "probe-" in target:
            return None
        if "uploads" in query:
            declared.append(headers.get("x-amz-checksum-algorithm") == "CRC32C")
            sizes.clear()
        elif "partNumber" in query:
            if ("x-amz-checksum-crc32c" in headers) != declared[-1]:
                faults.append(target)
            first, last = re.findall(
                r"\d+", headers.get("x-amz-copy-source-range", f"1-{len(body)}")
            )
            sizes[int(query["partNumber"][0])] = int(last) - int(first) + 1
        elif method == "POST" and query["uploadId"] in conflicts:
            return error_reply(409, "ConditionalRequestConflict")
        elif method == "POST" and not conflicts:
            conflicts.append(query["uploadId"])
            return error_reply(409, "ConditionalRequestConflict")
        elif method == "POST" and len({sizes[number] for number in sorted(sizes)[:-1]}) > 1:
            return error_reply(
                400, "InvalidPart", "All non-trailing parts must have the same length."
            )

    minio.s3().put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    proxy.answers = watch
    mount = RemoteMount(lab, [proxy.url]).start()
    data = bytearray(random_bytes(20 * MIB) * 2)
    write_synced(mount.mnt / "file", data)
    assert declared == [True, True]
    with open(mount.restart().mnt / "file", "r+b") as file:
        data[20 * MIB] ^= 1
        os.pwrite(file.fileno(), data[20 * MIB : 20 * MIB + 1], 20 * MIB)
    mount.sync()
    assert mount.traffic()["store"]["equal_parts"]
    assert content_of(minio, "file") == data
    assert faults == []


def test_a_directory_with_an_archived_object_is_not_moved_at_all(lab, minio, proxy):
    for key in ("dir/a", "dir/below/cold", "dir/z"):
        minio.s3().put_object(Bucket=BUCKET, Key=key, Body=b"bytes")
    restored = {}

    def archive(method, target, reply):
        status, headers, body = reply
        if method == "HEAD" and target.endswith("/cold"):
            headers |= {"x-amz-storage-class": "GLACIER"} | restored
        return status, headers, re.sub(rb"(cold</Key>.*?<StorageClass>)\w+", rb"\1GLACIER", body)

    proxy.edits = archive
    # MinIO knows no such class.
    proxy.intercepts = lambda _, __, headers: headers.__delitem__("x-amz-storage-class")
    mount = RemoteMount(lab, [proxy.url]).start()
    cold = mount.mnt / "dir/below/cold"
    for call in (
        lambda: (mount.mnt / "dir").rename(mount.mnt / "new"),
        lambda: cold.rename(mount.mnt / "new"),
        lambda: cold.chmod(0o600),
    ):
        with pytest.raises(OSError) as caught:
            call()
        assert caught.value.errno == errno.EPERM
    assert "dir/below/cold is archived" in mount.log.read_text()
    mount.sync()
    assert keys_in(minio) == {"dir/a", "dir/below/cold", "dir/z"}

    restored["x-amz-restore"] = 'ongoing-request="false"'
    (mount.mnt / "dir").rename(mount.mnt / "new")
    mount.sync()
    assert {"new/a", "new/below/cold", "new/z"} <= keys_in(minio)


def test_redirections_pages_of_buckets_slow_downs_and_proxies(lab, minio, proxy):
    minio.s3().put_object(Bucket=BUCKET, Key="file", Body=b"bytes")
    place = f"{minio.url}/{BUCKET}"
    proxy.answers = lambda *_: (307, {"Location": place}, b"")
    redirected = RemoteMount(lab, [proxy.url], "redirected").start()
    write_synced(redirected.mnt / "other", b"more")
    assert content_of(minio, "other") == b"more"
    # Another domain gets neither files nor tokens.
    place = place.replace("127.0.0.1", "localhost")
    assert "redirects to another endpoint" in RemoteMount(lab, [proxy.url], "misled").refusal()

    def one_bucket_a_page(_, target, __, ___):
        if urlsplit(target).path == "/":
            name, more = (
                (BUCKET, "")
                if "token" in target
                else ("aaa", "<ContinuationToken>t</ContinuationToken>")
            )
            page = f"<Buckets><Bucket><Name>{name}</Name></Bucket></Buckets>{more}"
            return 200, {}, f"<ListAllMyBucketsResult>{page}</ListAllMyBucketsResult>".encode()

    minio.s3().create_bucket(Bucket="aaa")
    proxy.answers = one_bucket_a_page
    paged = RemoteMount(lab, [proxy.url, minio.url], "paged", options=["freshness=0"]).start()
    assert os.listdir(paged.mnt) == ["aaa", BUCKET]

    slow_downs = [error_reply(503, "SlowDown")] * 3
    proxy.answers = lambda method, *_: slow_downs.pop() if method == "HEAD" and slow_downs else None
    assert (paged.mnt / BUCKET / "file").stat().st_size == 5
    assert (slow_downs, paged.traffic()["url"]) == ([], proxy.url)

    for number, variables in enumerate(
        [
            {"http_proxy": proxy.url},
            {"HTTP_PROXY": proxy.url},
            {"http_proxy": proxy.url, "NO_PROXY": "127.0.0.1"},
        ]
    ):
        proxy.requests.clear()
        mount = RemoteMount(lab, [minio.url], f"proxied{number}")
        mount.env |= variables
        assert (mount.start().mnt / "file").read_bytes() == b"bytes"
        assert bool(proxy.count("GET", f"^{minio.url}/")) == (len(variables) == 1)

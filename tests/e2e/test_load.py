"""Many clients at once neither exhaust memory nor cost a drive."""

import http.client
import os
import re
import resource
from pathlib import Path

import pytest

from harness import ROOT_PASSWORD, ROOT_USER, random_bytes
from identities import request

MIB = 1 << 20
pytestmark = pytest.mark.time_limit(400)


@pytest.fixture(autouse=True)
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def assert_within_budget(site):
    status = Path(f"/proc/{site.pids()[-1]}/status").read_text()
    peak_mib = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
    print(f"the daemon's peak was {peak_mib} MiB")
    # A sanitizer's own memory would count.
    assert peak_mib < 512 or os.environ.get("XLFS_SANITIZE")


def write_at_once(bucket, count, size):
    content = random_bytes(size)
    files = [os.open(bucket / str(number), os.O_CREAT | os.O_WRONLY) for number in range(count)]
    for offset in range(0, size, MIB // 2):
        for file in files:
            os.write(file, content[offset : offset + MIB // 2])
    return files, content


def close_and_check(site, files, content):
    for file in files:
        os.close(file)
    site.sync()
    for number in range(0, len(files), len(files) // 20):
        assert (site.mnt / f"bucket/{number}").read_bytes() == content


def test_a_low_limit_on_descriptors_takes_no_drive_offline(lab):
    site = lab.site()
    site.wrapper = ["prlimit", "--nofile=256"]
    bucket = site.start().bucket()
    idle = [http.client.HTTPConnection("127.0.0.1", site.port) for _ in range(100)]
    for connection in idle:
        connection.connect()
    close_and_check(site, *write_at_once(bucket, 100, 5 * MIB // 2))
    assert "offline" not in site.log.read_text()


def test_300_files_being_written(site):
    close_and_check(site, *write_at_once(site.bucket(), 300, 4 * MIB))
    assert_within_budget(site)


def test_15000_small_files_held_open(site):
    bucket = site.bucket()
    content = random_bytes(40_000)
    for number in range(15_000):
        (bucket / str(number)).write_bytes(content)
    site.sync()
    files = [os.open(bucket / str(number), os.O_RDONLY) for number in range(15_000)]
    for number in range(0, 15_000, 500):
        (bucket / str(number)).unlink()
    site.sync()
    assert all(os.read(file, MIB) == content for file in files[::100])
    for file in files:
        os.close(file)
    assert_within_budget(site)


def test_300_slow_puts_and_gets(site):
    site.bucket()
    s3, content = site.s3(), random_bytes(4 * MIB)

    def begin(method, number):
        url = s3.generate_presigned_url(
            f"{method.lower()}_object", {"Bucket": "bucket", "Key": str(number)}
        )
        connection = http.client.HTTPConnection("127.0.0.1", site.port)
        connection.putrequest(method, url.removeprefix(site.url))
        connection.putheader("Content-Length", len(content) if method == "PUT" else 0)
        connection.endheaders()
        return connection

    uploads = [begin("PUT", number) for number in range(300)]
    for offset in range(0, len(content), MIB // 2):
        for upload in uploads:
            upload.send(content[offset : offset + MIB // 2])
        # Those that wait for their clients hold up no other.
        s3.put_object(Bucket="bucket", Key="quick", Body=content)
    for upload in uploads:
        assert upload.getresponse().status == 200
        upload.close()
    replies = [begin("GET", number).getresponse() for number in range(300)]
    assert all(reply.read() == content for reply in replies)
    assert_within_budget(site)


def test_a_catalog_request_that_is_all_brackets(site):
    body = b'{"name": [' + b"[]," * 10_000_000 + b"[]]}"
    status, reply = request(site, "POST", "/_iceberg/v1/warehouses", ROOT_USER, ROOT_PASSWORD, body)
    assert status == 400 and b"JSON values" in reply
    assert_within_budget(site)

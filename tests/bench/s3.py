"""The S3 API: paging through one large directory, and memory under many uploads at once."""

import argparse
import hashlib
import http.client
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from places import MIB, NOISE, Figure, Site

WRITERS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--listed-keys", type=int, default=100_000, help="in the directory that S3 pages through")
    add("--uploaders", type=int, default=64, help="how many S3 clients upload at once")
    add("--upload-mib", type=int, default=64, help="what each of them sends")


def page_through(site: Site, prefix: str) -> list[str]:
    query = {"list-type": "2", "delimiter": "/", "prefix": prefix}
    keys: list[str] = []
    while True:
        page = ElementTree.fromstring(site.s3.call("GET", "/bench", query=query)[1])
        keys += [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
        if not (token := page.findtext("{*}NextContinuationToken")):
            return keys
        query["continuation-token"] = token


def listing(home: Path, options: argparse.Namespace) -> list[Figure]:
    def microseconds_a_key(count: int) -> float:
        keys = [f"{count}/{number:09}" for number in range(count)]
        site.s3.send_all((site.s3.prepare("PUT", f"/bench/{key}") for key in keys), WRITERS)
        # So that both sizes are read from the drives, with no write in the background.
        site.stop()
        site.start()
        start = time.perf_counter()
        listed = page_through(site, f"{count}/")
        elapsed = time.perf_counter() - start
        if listed != keys:
            sys.exit(f"bench: a listing of {count} keys gave {len(listed)}, or another order")
        return elapsed / count * 1e6

    counts = max(options.listed_keys // 10, 1), options.listed_keys
    with Site(home / "site", options.drives) as site:
        few, many = map(microseconds_a_key, counts)
    return [
        Figure(f"S3 paging through a directory of {counts[0]} keys", "us/key", few),
        Figure(f"the same with {counts[1]} keys", "us/key", many, limit=2 * few),
    ]


def uploads(home: Path, options: argparse.Namespace) -> list[Figure]:
    body = NOISE * options.upload_mib
    # No upload ends before all are under way, however the threads are scheduled.
    under_way = threading.Barrier(options.uploaders, timeout=50)

    def upload(number: int) -> str:
        head = site.s3.prepare("PUT", f"/bench/{number}")
        first = min(2 * MIB, len(body) // 2)
        with site.s3.connect() as connection:
            connection.sendall(head.replace(b"length:0", b"length:%d" % len(body)))
            connection.sendall(memoryview(body)[:first])
            under_way.wait()
            connection.sendall(memoryview(body)[first:])
            reply = http.client.HTTPResponse(connection)
            reply.begin()
            return reply.getheader("etag", f"status {reply.status}").strip('"')

    with Site(home / "site", options.drives) as site, ThreadPoolExecutor(options.uploaders) as pool:
        start = time.perf_counter()
        etags = set(pool.map(upload, range(options.uploaders)))
        elapsed = time.perf_counter() - start
    if etags != {hashlib.md5(body).hexdigest()}:
        sys.exit(f"bench: the uploads gave {etags}, not the MD5 of what was sent")
    name = f"{options.uploaders} S3 uploads of {options.upload_mib} MiB at once"
    return [
        Figure(name, "MiB/s", options.uploaders * options.upload_mib / elapsed),
        Figure("peak resident memory for them", "MiB", site.peak_bytes / MIB, limit=512),
    ]

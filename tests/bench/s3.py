"""The S3 API: beside MinIO, paging through one large directory, and many uploads at once."""

import argparse
import hashlib
import http.client
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from places import KIB, MIB, NOISE, Minio, Server, Site
from results import Contest, Figure, contending

WRITERS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--small-objects", type=int, default=5000, help="put, got and listed beside MinIO")
    add("--large-objects", type=int, default=12, help="of --upload-mib each, beside MinIO")
    add("--listed-keys", type=int, default=100_000, help="in the directory that S3 pages through")
    add("--uploaders", type=int, default=64, help="how many S3 clients upload at once")
    add("--upload-mib", type=int, default=64, help="what each of them sends")


def page_through(site: Server, prefix: str) -> list[str]:
    query = {"list-type": "2", "delimiter": "/", "prefix": prefix}
    keys: list[str] = []
    while True:
        page = ElementTree.fromstring(site.s3.call("GET", "/bench", query=query)[1])
        keys += [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
        if not (token := page.findtext("{*}NextContinuationToken")):
            return keys
        query["continuation-token"] = token


def transfer(server: Server, method: str, key: str, body: bytes) -> None:
    """Sends `body` with a PUT, or checks that a GET gives it."""
    path = f"/bench/{key}"
    with server.s3.connect() as connection:
        if method == "PUT":
            connection.sendall(server.s3.head_of_put(path, len(body)))
        connection.sendall(body if method == "PUT" else server.s3.prepare(method, path))
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        block = bytearray(MIB)
        blocks = sum(block == NOISE for _ in iter(lambda: reply.readinto(block), 0))
    if reply.status != 200 or (method == "GET" and blocks * MIB != len(body)):
        sys.exit(f"bench: {method} of {key} gave status {reply.status}, or other bytes")


def beside_minio(home: Path, options: argparse.Namespace) -> list[Contest]:
    small, large, size = options.small_objects, options.large_objects, options.upload_mib
    put = Contest(f"4 KiB PUT, {WRITERS} clients", "objects/s")
    get = Contest(f"4 KiB GET, {WRITERS} clients", "objects/s")
    listed = Contest(f"LIST of {small} keys", "keys/s")
    moved = {verb: Contest(f"{size} MiB {verb}, 4 clients", "MiB/s") for verb in ("PUT", "GET")}
    keys, body = [f"small/{number:09}" for number in range(small)], NOISE * size

    def take_turn(name: str, server: Server) -> None:
        server.s3.call("PUT", "/bench")
        for contest, method, payload in ((put, "PUT", NOISE[: 4 * KIB]), (get, "GET", b"")):
            requests = [server.s3.prepare(method, f"/bench/{key}", payload) for key in keys]
            server.flush()
            with contending(contest, name, server) as did:
                server.s3.send_all(requests, WRITERS)
                did(small)
        with contending(listed, name, server) as did:
            if page_through(server, "small/") != keys:
                sys.exit(f"bench: {name} listed other keys than were put")
            did(small)
        for verb, contest in moved.items():
            server.drop_page_cache()
            with contending(contest, name, server) as did, ThreadPoolExecutor(4) as pool:
                jobs = [pool.submit(transfer, server, verb, f"{n}", body) for n in range(large)]
                for job in jobs:
                    job.result()
                    did(size)

    for round_number in range(options.rounds):
        for name, kind in (("xlfs", Site), ("MinIO", Minio)):
            with kind(home / f"{name}-{round_number}", options.drives) as server:
                take_turn(name, server)
    return [put, get, listed, *moved.values()]


def listing(home: Path, options: argparse.Namespace) -> list[Figure]:
    def microseconds_a_key(count: int) -> float:
        keys = [f"{count}/{number:09}" for number in range(count)]
        site.s3.send_all((site.s3.prepare("PUT", f"/bench/{key}") for key in keys), WRITERS)
        # So that both sizes are read from the drives, with no write in the background.
        site.remount()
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
        first = min(2 * MIB, len(body) // 2)
        with site.s3.connect() as connection:
            connection.sendall(site.s3.head_of_put(f"/bench/{number}", len(body)))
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

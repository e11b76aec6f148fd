"""How soon, and how fast, a peer gets S3 writes: a pair of xlfs sites beside a pair of MinIO."""

import argparse
import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from places import (
    BUILD,
    KIB,
    MIB,
    NOISE,
    PASSWORD,
    USER,
    Figure,
    Minio,
    Server,
    Site,
    free_port,
    memory_bytes,
    reach_peers,
    run,
    seconds,
    tool,
    wait_until,
)
from relay import Relay

CLIENTS = 32
BODY = NOISE[: 4 * KIB]
NO_PROXY = {"x-minio-source-proxy-request": "false"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--round-trip-ms", type=int, action="append", help="between peers; by default 0 and 30")
    add("--lag-samples", type=int, default=300, help="writes that are followed to the peer")
    add("--puts", type=int, default=4000, help="for each PUT rate")
    add("--backlog", type=int, default=10_000, help="objects written during an outage")
    add("--stored", type=int, default=100_000, help="objects on the sites in the last outage")
    add("--minio-wait-s", type=int, default=900, help="for its retry after an outage; 0 skips it")


def round_trips(options: argparse.Namespace) -> list[int]:
    return list(options.round_trip_ms or [0, 30])


@contextlib.contextmanager
def pair(
    kind: type[Server], home: Path, drives: int, round_trip_ms: int
) -> Iterator[tuple[Server, Server]]:
    """Two joined sites with the bucket "bench". Clients reach both with no delay."""
    with contextlib.ExitStack() as stack:
        prefix = f"{kind.__name__}-{round_trip_ms}"
        a, b = (stack.enter_context(kind(home / f"{prefix}-{name}", drives)) for name in "ab")
        urls = [f"http://{server.address}" for server in (a, b)]
        if round_trip_ms:
            relays = [Relay(free_port(), one.port, round_trip_ms / 1000) for one in (a, b)]
            urls = [stack.enter_context(contextlib.closing(relay)).url for relay in relays]
        if isinstance(a, Site):
            run(BUILD / "xlfs", "peer", "add", a.root, "b", urls[1], "--own-url", urls[0])
        else:
            for name, url in zip("ab", urls, strict=True):
                os.environ[f"MC_HOST_{name}"] = url.replace("//", f"//{USER}:{PASSWORD}@")
            run(tool("mc"), "--config-dir", home / "mc", "admin", "replicate", "add", "a", "b")
            a.s3.call("PUT", "/bench")
        lag_of(a, b, "first")
        yield a, b


def lag_of(a: Server, b: Server, key: str) -> float:
    """From the reply to a PUT until a HEAD on the peer finds it."""
    look = b.s3.prepare("HEAD", f"/bench/{key}", headers=NO_PROXY)
    with b.s3.connect() as connection:
        a.s3.send_all([a.s3.prepare("PUT", f"/bench/{key}", BODY)], 1)
        start = time.perf_counter()
        while time.perf_counter() - start < 600:
            connection.sendall(look)
            if b.s3.status_of(connection) == 200:
                return time.perf_counter() - start
            time.sleep(0.0005)
    raise SystemExit(f"bench: {key} never reached the peer")


def put_rate(site: Server, prefix: str, count: int) -> float:
    requests = [site.s3.prepare("PUT", f"/bench/{prefix}/{i}", BODY) for i in range(count)]
    return count / seconds(site.s3.send_all, requests, CLIENTS)


def lag(home: Path, options: argparse.Namespace) -> list[Figure]:
    figures = []
    for round_trip in round_trips(options):
        cuts = []
        for kind in (Site, Minio):
            with pair(kind, home, options.drives, round_trip) as (a, b):
                lags = [lag_of(a, b, f"lag/{i}") * 1000 for i in range(options.lag_samples)]
                cuts.append(statistics.quantiles(lags, n=100, method="inclusive"))
        for name, index in (("median", 49), ("p99", 98)):
            ours, theirs = (cut[index] for cut in cuts)
            title = f"lag of a 4 KiB PUT, {name}, {round_trip} ms away"
            figures.append(Figure(title, "ms", ours, minio=theirs, limit=theirs))
    return figures


def modes(home: Path, options: argparse.Namespace) -> list[Figure]:
    figures = []
    for round_trip in round_trips(options):
        rates: dict[str, float] = {}
        with pair(Site, home, options.drives, round_trip) as (a, b):
            for mode in ("async", "sync", "strict"):
                run(BUILD / "xlfs", "peer", "set", a.root, "b", "--mode", mode)
                rates[mode] = put_rate(a, mode, options.puts)
                reach_peers(a)
                # A restart writes the marks, which would otherwise be charged to the next mode.
                a.stop()
                a.start()
                lag_of(a, b, f"after-{mode}")
        for mode, rate in rates.items():
            title = f"4 KiB PUT, {CLIENTS} clients, {mode} peer {round_trip} ms away"
            least = rates["async"] / 2 if mode != "async" and not round_trip else None
            figures.append(Figure(title, "PUT/s", rate, least=least))
    return figures


def arrived(site: Server, prefix: str) -> int:
    """Each object is a directory on each drive. Asking the server would disturb it."""
    directory = site.home / "d1/bench" / prefix
    with contextlib.suppress(FileNotFoundError):
        links = directory.stat().st_nlink
        return links - 2 if links > 1 else len(os.listdir(directory))
    return 0


def after_outage(
    a: Server, b: Server, prefix: str, count: int, patience_s: float
) -> tuple[float, float, float]:
    """Seconds until the first object, objects a second from then on, and the sender's MiB."""
    b.stop()
    put_rate(a, prefix, count)
    memory = memory_bytes(a.pid, "RssAnon") / MIB
    a.store()
    b.start()
    wait = seconds(wait_until, lambda: arrived(b, prefix), "the first object", patience_s)
    first = last = (time.perf_counter(), arrived(b, prefix))
    # MinIO may leave the rest to a later retry, which does not count against its rate.
    while last[1] < count and time.perf_counter() - last[0] < 20:
        time.sleep(0.005)
        if (now := arrived(b, prefix)) != last[1]:
            last = (time.perf_counter(), now)
    return wait, (last[1] - first[1]) / max(last[0] - first[0], 1e-9), memory


def outage(home: Path, options: argparse.Namespace) -> list[Figure]:
    figures = []
    backlog, more = options.backlog, options.stored - 2 * options.backlog
    for round_trip in round_trips(options):
        theirs: tuple[float | None, ...] = (None, None, None)
        if options.minio_wait_s:
            with pair(Minio, home, options.drives, round_trip) as (a, b):
                theirs = after_outage(a, b, "backlog", backlog, options.minio_wait_s)
        with pair(Site, home, options.drives, round_trip) as (a, b):
            wait, rate, _ = after_outage(a, b, "backlog", backlog, 60)
            where = f"{backlog} objects, {round_trip} ms away"
            figures += [
                Figure(f"first after an outage, {where}", "s", wait, minio=theirs[0], limit=1),
                Figure(
                    f"drain of {where}",
                    "objects/s",
                    rate,
                    minio=theirs[1],
                    least=theirs[1] and 5 * theirs[1],
                ),
            ]
            if round_trip or more <= 0:
                continue
            reach_peers(a)
            b.stop()
            sizes = []
            for done in range(0, more, backlog):
                put_rate(a, f"stored/{done}", min(backlog, more - done))
                sizes.append(memory_bytes(a.pid, "RssAnon") / MIB)
            figures += [
                Figure(f"memory, {min(backlog, more)} owed", "MiB", sizes[0], minio=theirs[2]),
                Figure(f"memory, {more} owed", "MiB", sizes[-1]),
            ]
            b.start()
            reach_peers(a)
            wait = after_outage(a, b, "again", backlog, 60)[0]
            figures.append(
                Figure(f"first after an outage, {options.stored} stored", "s", wait, limit=1)
            )
    return figures

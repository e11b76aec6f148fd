"""How soon, and how fast, a peer gets S3 writes: a pair of xlfs sites beside a pair of MinIO."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from places import KIB, MIB, NOISE, Minio, Server, Site, xlfs
from processes import free_port, memory_bytes, seconds, wait_until
from relay import Relay
from results import Figure

Kind = TypeVar("Kind", bound=Server)
KINDS: tuple[type[Server], ...] = (Site, Minio)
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
    kind: type[Kind], home: Path, drives: int, round_trip_ms: int
) -> Iterator[tuple[Kind, Kind]]:
    """Two joined sites with the bucket "bench". Clients reach both with no delay."""
    with contextlib.ExitStack() as stack:
        prefix = f"{kind.__name__}-{round_trip_ms}"
        a, b = (kind(home / f"{prefix}-{name}", drives) for name in "ab")
        for server in (a, b):
            stack.enter_context(server)
        urls = [f"http://{server.address}" for server in (a, b)]
        if round_trip_ms:
            relays = [Relay(free_port(), one.port, round_trip_ms / 1000) for one in (a, b)]
            urls = [stack.enter_context(contextlib.closing(relay)).url for relay in relays]
        a.join(*urls)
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
        for kind in KINDS:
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
                xlfs("peer", "set", a.root, "b", "--mode", mode)
                rates[mode] = put_rate(a, mode, options.puts)
                a.reach_peers()
                # A restart writes the marks, which would otherwise be charged to the next mode.
                a.remount()
                lag_of(a, b, f"after-{mode}")
        for mode, rate in rates.items():
            title = f"4 KiB PUT, {CLIENTS} clients, {mode} peer {round_trip} ms away"
            least = rates["async"] / 2 if mode != "async" and not round_trip else None
            figures.append(Figure(title, "PUT/s", rate, least=least))
    return figures


def after_outage(
    a: Server, b: Server, prefix: str, count: int, patience_s: float
) -> tuple[float, float, float]:
    """Seconds until the first object, objects a second from then on, and the sender's MiB."""
    b.stop()
    put_rate(a, prefix, count)
    memory = memory_bytes(a.pid, "RssAnon") / MIB
    a.store()
    b.start()
    wait = seconds(wait_until, lambda: b.count_on_drive(prefix), "the first object", patience_s)
    first = last = (time.perf_counter(), b.count_on_drive(prefix))
    # MinIO may leave the rest to a later retry, which does not count against its rate.
    while last[1] < count and time.perf_counter() - last[0] < 20:
        time.sleep(0.005)
        if (now := b.count_on_drive(prefix)) != last[1]:
            last = (time.perf_counter(), now)
    return wait, (last[1] - first[1]) / max(last[0] - first[0], 1e-9), memory


def outage(home: Path, options: argparse.Namespace) -> list[Figure]:
    figures = []
    backlog, more = options.backlog, options.stored - 2 * options.backlog
    for round_trip in round_trips(options):
        theirs: tuple[float | None, ...] = (None, None, None)
        if options.minio_wait_s:
            with pair(Minio, home, options.drives, round_trip) as minios:
                theirs = after_outage(*minios, "backlog", backlog, options.minio_wait_s)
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
            a.reach_peers()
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
            a.reach_peers()
            wait = after_outage(a, b, "again", backlog, 60)[0]
            figures.append(
                Figure(f"first after an outage, {options.stored} stored", "s", wait, limit=1)
            )
    return figures

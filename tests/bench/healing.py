"""How long a drive takes to become whole, after it was away and after it was replaced."""

import argparse
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

from files import write_blocks
from places import KIB, MIB, NOISE, Minio, Server, Site, xlfs
from processes import run, seconds, wait_until
from results import Figure
from scale import fill, path_of

MISSED_WRITES = 100
LARGE_MIB = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rebuilt-files", type=int, default=10_000, help="of 4 KiB, on a drive that is replaced")
    add("--rebuilt-mib", type=int, default=2048, help="of large files, when a drive is replaced")


def catch_up_once(site: Site, count: int) -> float:
    """From a start of the daemon with the drive back in place, until that drive is whole."""

    def wait_for(state: str) -> None:
        wait_until(lambda: site.status()["drives"][0]["state"] == state, f"a drive to be {state}")

    with site:
        away = site.drives[0].rename(site.home / "away")
        wait_for("offline")
        for number in range(0, count, count // MISSED_WRITES):
            Path(path_of(site, number)).write_bytes(os.urandom(100))
    away.rename(site.drives[0])
    site.flush()
    start = time.perf_counter()
    with site:
        wait_for("online")
        return time.perf_counter() - start


def catch_up(home: Path, options: argparse.Namespace) -> list[Figure]:
    """On three drives, the fewest that take writes while one is away."""
    counts = max(options.files // 100, MISSED_WRITES), options.files
    sites = Site(home / "small", 3), Site(home / "large", 3)
    for site, count in zip(sites, counts, strict=True):
        with site:
            fill(site, range(count))
    print("catch-up: the sites are filled", file=sys.stderr)
    rounds = [list(map(catch_up_once, sites, counts)) for _ in range(options.rounds)]
    print(f"catch-up: {rounds}", file=sys.stderr)
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    name = f"start and catch-up after {MISSED_WRITES} missed writes"
    return [
        Figure(f"{name}, {counts[0]} files", "s", times[0]),
        Figure(f"{name}, {counts[1]} files", "s", times[1], limit=1.5 * times[0]),
    ]


def time_heal(server: Server) -> float:
    """MinIO notices an empty drive by itself, and the wait for that is not timed."""
    drive = server.drives[0]
    log = server.home / "minio.log"
    if isinstance(server, Minio):
        wait_until(lambda: any(drive.glob("bench/*")), "MinIO to begin")
    start = time.perf_counter()
    if isinstance(server, Minio):
        wait_until(
            lambda: "is finished" in log.read_text(), "MinIO's heal", patience_s=3600, pause_s=0.01
        )
    else:
        xlfs("heal", server.root)
    run("sync", "--file-system", drive)
    return time.perf_counter() - start


def rebuild_once(server: Server, count: int, body: bytes) -> tuple[float, int]:
    """Gives the seconds until an emptied drive is whole and flushed, and the bytes that it has."""
    drive = server.drives[0]
    with server:
        server.s3.call("PUT", "/bench")
        puts = (server.s3.prepare("PUT", f"/bench/{n // 100}/{n}", body) for n in range(count))
        server.s3.send_all(puts, 4)
    shutil.rmtree(drive)
    drive.mkdir()
    server.drop_page_cache()
    with server:
        elapsed = time_heal(server)
    if len(list(drive.glob("bench/[0-9]*/*/xl.meta"))) != count:
        sys.exit(f"bench: {drive} has not been rebuilt")
    size = sum(path.stat().st_size for path in drive.glob("bench/*/*/*/part.*"))
    shutil.rmtree(server.home)
    return elapsed, size


def rebuild(home: Path, options: argparse.Namespace) -> list[Figure]:
    def measure(count: int, body: bytes) -> list[tuple[float, int]]:
        return [
            rebuild_once(kind(home / f"{kind.__name__}-{len(body)}", options.drives), count, body)
            for kind in (Site, Minio)
        ]

    files = options.rebuilt_files
    ours, minio = (files / elapsed for elapsed, _ in measure(files, NOISE[: 4 * KIB]))
    small = Figure("rebuild of a drive, 4 KiB files", "files/s", ours, minio=minio, least=3 * minio)
    large = measure(max(options.rebuilt_mib // LARGE_MIB, 1), NOISE * LARGE_MIB)
    ours, minio = (size / MIB / elapsed for elapsed, size in large)
    mib = large[0][1] // MIB
    plain = mib / seconds(write_blocks, home / "plain", mib)
    name = "rebuild of a drive, large files"
    return [small, Figure(name, "MiB/s", ours, plain=plain, minio=minio, least=0.7 * plain)]

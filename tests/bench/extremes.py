"""A directory with very many entries, and a key with very many versions. One drive."""

import argparse
import statistics
import sys
import time
from pathlib import Path

from places import MIB, Plain, Site, xlfs
from processes import run, seconds
from results import Figure
from scale import MEMORY_MIB, create


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entries", type=int, default=100_000, help="in one directory of a mount")
    add("--versions", type=int, default=10_000, help="of one key")


def wide_directory(place: Plain, options: argparse.Namespace) -> tuple[float, float]:
    """Gives the files a second at which it is filled, and the seconds that `ls -l` takes."""
    wide = place.root / "wide"

    def make() -> None:
        wide.mkdir()
        for number in range(options.entries):
            create(f"{wide}/{number}")
        place.store()

    def list_cold() -> float:
        place.make_cold(options.drop_caches)
        start = time.perf_counter()
        if len(run("ls", "-l", wide).splitlines()) != options.entries + 1:
            sys.exit("bench: ls lists other files than were made")
        return time.perf_counter() - start

    rate = options.entries / seconds(make)
    return rate, statistics.median(list_cold() for _ in range(options.rounds))


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    entries, versions = options.entries, options.versions
    plain_rate, plain_listing = wide_directory(Plain(home / "plain"), options)
    with Site(home / "site", 1, ",history=30d") as site:
        rate, listing = wide_directory(site, options)
        put = site.s3.prepare("PUT", "/bench/deep", b"version")
        first = seconds(site.s3.send_all, [put] * 10, 1) / 10
        for _ in range(versions // 10 - 2):
            site.s3.send_all([site.s3.prepare("PUT", "/bench/deep", b"version")] * 10, 10)
        put = site.s3.prepare("PUT", "/bench/deep", b"version")
        last = seconds(site.s3.send_all, [put] * 10, 1) / 10
        get = seconds(site.s3.send_all, [site.s3.prepare("GET", "/bench/deep")] * 10, 1) / 10
        naming = seconds(xlfs, "versions", site.root / "deep")
    cold = "caches dropped" if options.drop_caches else "inodes cached"
    return [
        Figure(f"creating {entries} files in one directory", "files/s", rate, plain_rate),
        Figure(f"ls -l of it, {cold}", "s", listing, plain_listing, limit=3 * plain_listing),
        Figure("PUT of a key's first versions", "ms", first * 1000),
        Figure(f"PUT of a key with {versions} versions", "ms", last * 1000),
        Figure("GET of that key", "ms", get * 1000),
        Figure("xlfs versions of that key", "s", naming),
        Figure("peak resident memory for all that", "MiB", site.peak_bytes / MIB, limit=MEMORY_MIB),
    ]

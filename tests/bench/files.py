"""Files on a mount, beside a plain directory."""

import argparse
import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from places import BUILD, KIB, MIB, NOISE, Figure, Plain, Site, run, seconds


def stamp(block: bytearray, number: int) -> bytearray:
    """No two blocks are alike, so one that is out of place is noticed."""
    block[:8] = number.to_bytes(8, "little")
    return block


def write_file(place: Plain, name: str, size_mib: int) -> None:
    block = bytearray(NOISE)
    with open(place.root / name, "wb") as file:
        for number in range(size_mib):
            file.write(stamp(block, number))
    place.store()


def read_file(path: Path, size_mib: int) -> None:
    expected, block = bytearray(NOISE), bytearray(MIB)
    with open(path, "rb", buffering=0) as file:
        for number in range(size_mib):
            if file.readinto(block) != MIB or block != stamp(expected, number):
                sys.exit(f"bench: MiB {number} of {path} is not what was written")


@contextlib.contextmanager
def profiled(place: Plain, directory: Path | None, name: str) -> Iterator[None]:
    if directory is None or not isinstance(place, Site):
        yield
        return
    data = directory / f"{name}.perf"
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-o", str(data), "-p", str(place.pid)]
    data.unlink(missing_ok=True)
    with subprocess.Popen(record) as perf:
        try:
            while perf.poll() is None and not (data.exists() and data.stat().st_size):
                time.sleep(0.02)
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    for order, count in (("dso", 6), ("dso,symbol", 15)):
        report = run("perf", "report", "--stdio", "-q", "--sort", order, "-i", data)
        top = [line.rstrip(" -") for line in report.splitlines() if line.strip()][:count]
        print(f"The daemon's time in the {name}, by {order}:", *top, "", sep="\n", file=sys.stderr)


def large_file(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
    size = options.large_mib
    writes, reads = [], []
    for place in (site, plain):
        plain.store()
        with profiled(place, options.profile, "write"):
            writes.append(size / seconds(write_file, place, "large", size))
        place.make_cold()
        with profiled(place, options.profile, "read"):
            reads.append(size / seconds(read_file, place.root / "large", size))
    site.note_peak()
    return [
        Figure(f"sequential write, {size} MiB", "MiB/s", *writes),
        Figure(f"sequential read, {size} MiB", "MiB/s", *reads),
        Figure("peak resident memory for both", "MiB", site.peak_bytes / MIB, limit=300),
    ]


def small_files(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
    def copy(place: Plain) -> None:
        run("rsync", "-a", f"{options.tree}/", place.root / "tree")
        place.store()

    def compare(copy: Path) -> None:
        if differences := run("rsync", "-anic", "--delete", f"{options.tree}/", f"{copy}/"):
            sys.exit(f"bench: {copy} differs from {options.tree}:\n{differences[:1000]}")

    # Reading the source once warms it for both.
    compare(options.tree)
    count = sum(len(names) for _, _, names in os.walk(options.tree))
    writes, reads = [], []
    for place in (site, plain):
        plain.store()
        writes.append(count / seconds(copy, place))
        place.make_cold()
        reads.append(count / seconds(compare, place.root / "tree"))
    site.note_peak()
    return [
        Figure(f"rsync -a, {count} files", "files/s", *writes),
        Figure("rsync --checksum of that copy", "files/s", *reads),
        Figure("peak resident memory for both", "MiB", site.peak_bytes / MIB),
    ]


def small_changes(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
    def write_synced(descriptor: int, offset: int) -> None:
        os.pwrite(descriptor, NOISE[: 4 * KIB], offset)
        os.fsync(descriptor)

    def time_writes(place: Plain, size_mib: int) -> list[float]:
        write_file(place, "edited", size_mib)
        plain.store()
        offsets = random.Random(0).choices(range(0, size_mib * MIB, 4 * KIB), k=options.fsyncs)
        with open(place.root / "edited", "r+b") as file:
            return [seconds(write_synced, file.fileno(), offset) * 1000 for offset in offsets]

    def truncate(place: Plain) -> None:
        run("truncate", "-s", "100G", place.root / "hole")

    places, size = (site, plain), options.edited_mib
    small = [statistics.mean(time_writes(place, 1)) for place in places]
    large = [statistics.mean(time_writes(site, size))]
    # At once, or the site would do it unasked, and slow the plain directory meanwhile.
    settling = seconds(site.store)
    large.append(statistics.mean(time_writes(plain, size)))
    truncates = [seconds(truncate, place) for place in places]
    stores = [seconds(place.store) for place in places]
    return [
        Figure("4 KiB write and fsync, 1 MiB file, mean", "ms", *small),
        Figure(f"the same in a {size} MiB file", "ms", large[0], large[1], limit=2 * small[0]),
        Figure(f"then settling those {options.fsyncs} writes", "s", settling),
        Figure("truncate -s 100G", "s", truncates[0], truncates[1], limit=1),
        Figure("then storing it", "s", *stores),
    ]


def changes_to_a_peer(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
    def sent_mib() -> float:
        run(BUILD / "xlfs", "sync", site.root, "--peers")
        return float(site.status()["peers"][0]["sent_bytes"]) / MIB

    size = options.edited_mib
    with Site(plain.home / "peer", options.drives) as peer:
        run(BUILD / "xlfs", "peer", "add", site.root, "peer", f"http://{peer.address}")
        elapsed = seconds(write_file, site, "file", size) + seconds(sent_mib)
        whole = sent_mib()
        with open(site.root / "file", "r+b") as file:
            os.pwrite(file.fileno(), bytes([NOISE[100] ^ 1]), size // 2 * MIB + 100)
        edited = sent_mib()
        (site.root / "file").rename(site.root / "renamed")
        renamed = sent_mib()
        run("cmp", site.root / "renamed", peer.root / "renamed")
    return [
        Figure(f"write of {size} MiB, until a peer has it", "MiB/s", size / elapsed),
        Figure("sent to the peer for 1 changed byte", "MiB", edited - whole, limit=32),
        Figure("sent to the peer for a rename", "MiB", renamed - edited, limit=1),
    ]

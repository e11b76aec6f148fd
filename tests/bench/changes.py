"""Changes inside large files on a mount, beside a plain directory."""

import argparse
import os
import random
import statistics

from files import write_file, write_synced
from places import KIB, MIB, NOISE, Plain, Site, xlfs
from processes import run, seconds
from results import Figure


def small_changes(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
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


def to_a_peer(site: Site, plain: Plain, options: argparse.Namespace) -> list[Figure]:
    def sent_mib() -> float:
        site.reach_peers()
        return float(site.status()["peers"][0]["sent_bytes"]) / MIB

    size = options.edited_mib
    with Site(plain.home / "peer", options.drives) as peer:
        xlfs("peer", "add", site.root, "peer", f"http://{peer.address}")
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
        Figure("sent to the peer for 1 changed byte", "KiB", (edited - whole) * KIB, limit=8),
        Figure("sent to the peer for a rename", "KiB", (renamed - edited) * KIB, limit=8),
    ]

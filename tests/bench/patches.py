"""What a small change to a large file costs, in bytes and in time."""

import argparse
import contextlib
import os
import random
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from files import write_file
from mount_programs import RemoteOfSite
from places import KIB, MIB, Plain, Site
from processes import io_count, run, seconds, wait_until
from relayed_pair import LOOPBACK, WIDE_AREA, Pair, linked
from results import Figure

PAGE = 8 * KIB


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--patched-mib", type=int, default=256, help="the file whose pages change")
    add("--huge-mib", type=int, default=8192, help="the file that is compared with it")
    add("--scattered-writes", type=int, default=10_000, help="of 4 KiB, into each of the two")


def kept_bytes(site: Site) -> int:
    """On the drives, with each shared file counted once."""
    return int(run("du", "-scB1", *site.home.glob("d*/bench")).split()[-2])


def written_bytes(site: Site) -> int:
    """A page counts each time that it goes from clean to dirty, so all must be clean first."""
    site.flush()
    return io_count(site.pid, "write_bytes")


def await_marks(site: Site, last: Path) -> None:
    """A site notes in each key that its peer has it, some time after the peer said so."""
    meta = site.home / "d1/bench" / last.relative_to(site.root) / "xl.meta"
    wait_until(lambda: b"=PENDING;" not in meta.read_bytes(), "the marks")


def scatter(path: Path, count: int, size: int, noise: random.Random, site: Site) -> None:
    """Writes in place, with a cut after each 500 writes."""
    with open(path, "r+b", buffering=0) as file:
        places = path.stat().st_size // size
        for number in range(1, count + 1):
            os.pwrite(file.fileno(), noise.randbytes(size), noise.randrange(places) * size)
            if number % 500 == 0 or number == count:
                site.store()


class Costs:
    """The bytes that a primary sends, writes to its drives and keeps there."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._rounds: dict[tuple[str, float | None], list[float]] = {}

    def medians(self) -> list[Figure]:
        return [
            Figure(name, "KiB", statistics.median(costs), limit=limit and limit / KIB)
            for (name, limit), costs in self._rounds.items()
        ]

    def _totals(self) -> dict[str, int]:
        site = self._pair.primary
        site.reach_peers()
        sent = self._pair.relay.request_bytes
        return {"sent": sent, "written": written_bytes(site), "kept": kept_bytes(site)}

    @contextlib.contextmanager
    def of(self, work: str, times: int = 1, **limits: float | None) -> Iterator[None]:
        before = self._totals()
        yield
        after = self._totals()
        for name, limit in limits.items():
            cost = (after[name] - before[name]) / times / KIB
            self._rounds.setdefault((f"{work}: {name}", limit), []).append(cost)


def costs(home: Path, options: argparse.Namespace) -> list[Figure]:
    noise = random.Random(0)
    with linked(home / "pair", options.drives, LOOPBACK) as pair:
        site, cost = pair.primary, Costs(pair)
        write_file(site, "table", options.patched_mib)
        changed = 4 * 50 * PAGE
        limits = {"sent": 2 * changed, "written": 15 * changed, "kept": 6 * changed}
        with (
            open(site.root / "table", "r+b", buffering=0) as table,
            cost.of("4 commits of 50 pages", 1, **limits),
        ):
            for _ in range(4):
                for page in noise.sample(range(options.patched_mib * MIB // PAGE), 50):
                    os.pwrite(table.fileno(), noise.randbytes(PAGE), page * PAGE)
                os.fsync(table.fileno())
                site.reach_peers()

        source, image = home / "image", bytearray(noise.randbytes(options.patched_mib * MIB // 4))

        def rsync() -> None:
            source.write_bytes(image)
            run("rsync", "--ignore-times", source, site.root)

        rsync()
        with cost.of("rsync with 4 KiB changed", sent=256 * KIB, kept=MIB):
            image[5 * MIB + 100 : 5 * MIB + 100 + 4 * KIB] = noise.randbytes(4 * KIB)
            rsync()
        with cost.of("rsync with 4 KiB inserted", sent=MIB, kept=None):
            image[1000:1000] = noise.randbytes(4 * KIB)
            rsync()

        # One round may have to pay for a new segment of a log, which is then used for good.
        limits = {"sent": 8 * KIB, "written": 256 * KIB, "kept": 64 * KIB}
        for name in ("log", "second log", "third log"):
            (site.root / name).write_bytes(noise.randbytes(3 * MIB))
            with cost.of("200 bytes added to a log", 20, **limits):
                for _ in range(20):
                    with open(site.root / name, "ab") as log:
                        log.write(noise.randbytes(200))
                    site.reach_peers()

        sparse = site.root / "sparse"
        with cost.of("10 bytes in a sparse file", kept=10 * 2 * 64 * KIB), open(sparse, "wb") as it:
            for number in range(10):
                os.pwrite(it.fileno(), b"x", number * 100 * MIB)

        count = options.scattered_writes // 10
        for tree in (site.root / f"tree {number}" for number in range(3)):
            tree.mkdir()
            with cost.of("a new file of 16 KiB", count, written=None):
                for number in range(count):
                    (tree / str(number)).write_bytes(noise.randbytes(16 * KIB))
                site.reach_peers()
                await_marks(site, tree / str(count - 1))
        for name in ("table", "image", "log", "sparse"):
            run("cmp", site.root / name, pair.standby.root / name)
        run("cmp", source, pair.standby.root / "image")
    return cost.medians()


def synced_write_s(place: Plain, count: int) -> float:
    noise = random.Random(0)
    with open(place.root / "file", "r+b", buffering=0) as file:
        places = os.fstat(file.fileno()).st_size // (4 * KIB)

        def write() -> None:
            os.pwrite(file.fileno(), noise.randbytes(4 * KIB), noise.randrange(places) * 4 * KIB)
            os.fsync(file.fileno())

        return statistics.mean(seconds(write) for _ in range(count))


def strict_fsync(home: Path, options: argparse.Namespace) -> list[Figure]:
    with Site(home / "alone", options.drives) as site:
        write_file(site, "file", options.edited_mib)
        alone = synced_write_s(site, options.fsyncs)
    with linked(home / "pair", options.drives, WIDE_AREA) as pair:
        # It is all zeros, so that the first copy does not take minutes.
        with open(pair.primary.root / "file", "wb") as file:
            for _ in range(options.edited_mib):
                file.write(bytes(MIB))
        pair.primary.reach_peers()
        pair.set_mode("strict")
        strict = synced_write_s(pair.primary, options.fsyncs)
        trip = pair.round_trip_s()
    return [
        Figure(f"4 KiB write and fsync in {options.edited_mib} MiB, no peer", "ms", alone * 1000),
        Figure("the same with a strict peer", "ms", strict * 1000),
        Figure("a round trip to that peer", "ms", trip * 1000),
        Figure("what the peer adds", "round trips", (strict - alone) / trip, limit=1.5),
    ]


def fsync_over_s3(home: Path, options: argparse.Namespace) -> Figure:
    with RemoteOfSite(home / "remote", options.drives) as mount:
        write_file(mount, "file", options.patched_mib)
        each = synced_write_s(mount, options.fsyncs)
    return Figure("4 KiB write and fsync on a mount of a site's URL", "ms", each * 1000)


def read_s(site: Site, name: str) -> float:
    """Through a new open, with the file's pages gone from the mount's cache and the drives'."""
    with open(site.root / name, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    site.drop_page_cache()
    return seconds(run, "dd", f"if={site.root / name}", "of=/dev/null", "bs=1M")


def in_place(home: Path, options: argparse.Namespace) -> list[Figure]:
    figures = [*strict_fsync(home, options), fsync_over_s3(home, options)]
    noise = random.Random(0)
    each: list[float] = []
    with Site(home / "site", options.drives) as site:
        for size_mib in (options.huge_mib, options.patched_mib):
            write_file(site, "file", size_mib)
            before = written_bytes(site)
            scatter(site.root / "file", options.scattered_writes, 4 * KIB, noise, site)
            each.append((written_bytes(site) - before) / options.scattered_writes / KIB)
            figures.append(Figure(f"written for each 4 KiB, in {size_mib} MiB", "KiB", each[-1]))
            (site.root / "file").unlink()
        figures.append(Figure("the larger over the smaller", "×", max(each) / min(each), limit=1.5))

        for name in ("clean", "patched"):
            write_file(site, name, options.patched_mib)
        ratios = []
        for _ in range(12):
            scatter(site.root / "patched", options.scattered_writes // 4, 4 * KIB, noise, site)
            rounds = [read_s(site, "patched") / read_s(site, "clean") for _ in range(3)]
            ratios.append(statistics.median(rounds))
            print(f"{site.status()['unfolded']}: {ratios[-1]:.2f}×", file=sys.stderr)
        figures.append(Figure("reading a patched file, at worst", "×", max(ratios), limit=2))
    return figures

"""The same six jobs on xlfs, on other mounts and on the bare disk, and on many or slow drives."""

import argparse
import contextlib
import itertools
import os
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import slow_drives
from files import read_file, write_file, write_synced
from gluster import Gluster
from mount_programs import Mount, Passthrough, Rclone, Remote, S3fs, Weed
from places import KIB, MIB, Plain, Site
from processes import profiled, run
from results import Contest, contending, turns

EDITED_MIB = 64
WORK = ("tree", "large", "fsync")
# Takes a new directory and a number of drives.
Contender = Callable[[Path, int], contextlib.AbstractContextManager[Plain]]
CONTENDERS: dict[str, Contender] = {
    "xlfs": Site,
    "remote": Remote,
    "s3fs": S3fs,
    "rclone": Rclone,
    "weed": Weed,
    "gluster": Gluster,
    "bindfs": Passthrough,
    "disk": lambda home, _: Plain(home),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--contender", choices=CONTENDERS, action="append", help="by default all")
    add("--tree", type=Path, default="/usr/include", help="what rsync copies")
    add("--tree-files", type=int, default=3000, help="how many of its files, in name order")
    add("--large-mib", type=int, default=512, help="the file that goes in and out")
    add("--fsync-s", type=float, default=3, help="how long small writes go on")
    add("--work", choices=WORK, action="append", help="which rows; by default all")
    add("--drive-ms", type=int, default=5, help="that a slow drive takes for a read or a write")


def take_sample(tree: Path, count: int, copy: Path) -> dict[str, bytes]:
    """Regular files only, since not every contender has the other kinds."""
    files = (path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink())
    contents = {}
    for path in itertools.islice(files, count):
        name = path.relative_to(tree)
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        contents[str(name)] = Path(shutil.copy2(path, copy / name)).read_bytes()
    return contents


class Jobs:
    """Each gives how much it did, and ends the benchmark if the result is wrong."""

    def __init__(self, source: Path, options: argparse.Namespace) -> None:
        self._source = source
        self._options = options
        self._contents = take_sample(options.tree, options.tree_files, source)

    def rsync(self, place: Plain) -> float:
        run("rsync", "-a", f"{self._source}/", place.root / "tree")
        place.store()
        return len(self._contents)

    def walk(self, place: Plain) -> float:
        lines = run("find", place.root / "tree", "-type", "f", "-printf", r"%s %T@ %P\n")
        found = {name: int(size) for size, _, name in (x.split(" ", 2) for x in lines.splitlines())}
        if found != {name: len(content) for name, content in self._contents.items()}:
            sys.exit(f"bench: {place.root} lists other files or sizes than were written")
        return len(found)

    def read_tree(self, place: Plain) -> float:
        top, count = f"{place.root}/tree/", 0
        for directory, _, names in os.walk(top):
            for path in (os.path.join(directory, name) for name in names):
                with open(path, "rb", buffering=0) as file:
                    if file.readall() != self._contents[path.removeprefix(top)]:
                        sys.exit(f"bench: {path} is not what was written")
                count += 1
        return count

    def write(self, place: Plain) -> float:
        write_file(place, "large", self._options.large_mib)
        return float(self._options.large_mib)

    def read(self, place: Plain) -> float:
        read_file(place.root / "large", self._options.large_mib)
        return float(self._options.large_mib)

    def edit(self, place: Plain) -> float:
        offsets, count = random.Random(0), 0
        end = time.monotonic() + self._options.fsync_s
        must_close = isinstance(place, Mount) and place.stores_only_on_close
        while time.monotonic() < end:
            with open(place.root / "edited", "r+b", buffering=0) as file:
                while True:
                    write_synced(file.fileno(), offsets.randrange(0, EDITED_MIB * MIB, 4 * KIB))
                    count += 1
                    if must_close or time.monotonic() >= end:
                        break
            if must_close:
                place.store()
        return count


@dataclass
class Row:
    contest: Contest
    prepare: Callable[[Plain], None]
    job: Callable[[Plain], float]


def rows_of(jobs: Jobs, options: argparse.Namespace, with_inodes_cached: bool) -> list[Row]:
    def flush(place: Plain) -> None:
        place.flush()

    def write_edited(place: Plain) -> None:
        write_file(place, "edited", EDITED_MIB)
        place.flush()

    def reads(name: str, unit: str, job: Callable[[Plain], float]) -> Iterator[Row]:
        if with_inodes_cached:
            yield Row(Contest(f"{name}, inodes cached", unit), Plain.make_cold, job)
        if options.drop_caches:
            yield Row(Contest(f"{name}, caches dropped", unit), lambda it: it.make_cold(True), job)

    by_work = {
        "tree": [
            Row(Contest("rsync -a of a source tree", "files/s"), flush, jobs.rsync),
            *reads("walk with stat", "files/s", jobs.walk),
            *reads("read that tree", "files/s", jobs.read_tree),
        ],
        "large": [
            Row(Contest("sequential write with fsync", "MiB/s"), flush, jobs.write),
            *reads("sequential read", "MiB/s", jobs.read),
        ],
        "fsync": [Row(Contest("4 KiB write with fsync", "writes/s"), write_edited, jobs.edit)],
    }
    return [row for work in WORK if work in (options.work or WORK) for row in by_work[work]]


def compare(
    contenders: Mapping[str, Contender], rows: list[Row], stem: Path, options: argparse.Namespace
) -> list[Contest]:
    """Each turn gets a directory whose path starts with `stem`."""
    for round_number, name in turns(contenders, options):
        profile = options.profile if name in ("xlfs", "remote") else None
        with contenders[name](Path(f"{stem}-{name}-{round_number}"), options.drives) as place:
            for row in rows:
                row.prepare(place)
                with (
                    profiled(place.pids(), profile, f"{name} {row.contest.name}"),
                    contending(row.contest, name, place) as did,
                ):
                    did(row.job(place))
    return [row.contest for row in rows]


def measure(home: Path, options: argparse.Namespace) -> list[Contest]:
    names = options.contender or [it for it in CONTENDERS if it != "gluster" or os.geteuid() == 0]
    rows = rows_of(Jobs(home / "source", options), options, with_inodes_cached=True)
    return compare({name: CONTENDERS[name] for name in names}, rows, home / "turn", options)


def beside_disk(
    title: str, site: Contender, disk: Contender, home: Path, options: argparse.Namespace
) -> list[Contest]:
    rows = rows_of(Jobs(home / "source", options), options, not options.drop_caches)
    contests = compare({"xlfs": site, "disk": disk}, rows, home / "turn", options)
    return [replace(it, name=f"{title}: {it.name}") for it in contests]


def on_many_drives(home: Path, options: argparse.Namespace) -> list[Contest]:
    def site(place: Path, _: int) -> Plain:
        return Site(place, 16, ",parity=4")

    return beside_disk("12+4", site, CONTENDERS["disk"], home, options)


def on_slow_drives(home: Path, options: argparse.Namespace) -> list[Contest]:
    return beside_disk(
        f"{options.drive_ms} ms",
        lambda place, drives: slow_drives.site(place, drives, options.drive_ms),
        lambda place, _: slow_drives.disk(place, options.drive_ms),
        home,
        options,
    )

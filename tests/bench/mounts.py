"""The same six jobs on xlfs, on other mounts, and on the disk below them all."""

import argparse
import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from contenders import CONTENDERS, Mount
from files import read_file, write_file
from places import KIB, MIB, NOISE, Contest, Plain, contending, run, wait_until

EDITED_MIB = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--contender", choices=CONTENDERS, action="append", help="by default all")
    add("--tree", type=Path, default="/usr/include", help="what rsync copies")
    add("--tree-files", type=int, default=3000, help="how many of its files, in name order")
    add("--large-mib", type=int, default=512, help="the file that goes in and out")
    add("--fsync-s", type=float, default=3, help="how long small writes go on")
    add("--profile", type=Path, help="record xlfs with perf into this directory")


def take_sample(tree: Path, count: int, copy: Path) -> dict[str, bytes]:
    """Regular files only, since not every contender has the other kinds."""
    files = (path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink())
    contents = {}
    for path in itertools.islice(files, count):
        name = path.relative_to(tree)
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        contents[str(name)] = Path(shutil.copy2(path, copy / name)).read_bytes()
    return contents


@contextlib.contextmanager
def profiled(pid: int, data: Path) -> Iterator[None]:
    data.unlink(missing_ok=True)
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-o", str(data), "-p", str(pid)]
    with subprocess.Popen(record) as perf:
        try:
            wait_until(
                lambda: perf.poll() is not None or (data.exists() and data.stat().st_size), "perf"
            )
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    for order, count in (("dso", 6), ("dso,symbol", 12)):
        report = run("perf", "report", "--stdio", "-q", "--sort", order, "-i", data)
        top = [line.rstrip(" -")[:100] for line in report.splitlines() if line.strip()][:count]
        print(f"The daemon's time in {data.stem}, by {order}:", *top, "", sep="\n", file=sys.stderr)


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
                    offset = offsets.randrange(0, EDITED_MIB * MIB, 4 * KIB)
                    os.pwrite(file.fileno(), NOISE[: 4 * KIB], offset)
                    os.fsync(file.fileno())
                    count += 1
                    if must_close or time.monotonic() >= end:
                        break
            if must_close:
                place.store()
        return count


def measure(home: Path, options: argparse.Namespace) -> list[Contest]:
    contenders = {name: CONTENDERS[name] for name in options.contender or CONTENDERS}
    return compare(contenders, Jobs(home / "source", options), home / "turn", options)


def compare(
    contenders: dict[str, Callable[[Path, int], Plain]],
    jobs: Jobs,
    stem: Path,
    options: argparse.Namespace,
) -> list[Contest]:
    """Each turn gets a directory whose path starts with `stem`."""

    def flush(place: Plain) -> None:
        run("sync", "--file-system", place.home)

    def remount(place: Plain) -> None:
        place.make_cold()

    def write_edited(place: Plain) -> None:
        write_file(place, "edited", EDITED_MIB)
        flush(place)

    rows: list[tuple[Contest, Callable[[Plain], None], Callable[[Plain], float]]] = [
        (Contest("rsync -a of a source tree", "files/s"), flush, jobs.rsync),
        (Contest("walk with stat", "files/s"), remount, jobs.walk),
        (Contest("read that tree", "files/s"), remount, jobs.read_tree),
        (Contest("sequential write with fsync", "MiB/s"), flush, jobs.write),
        (Contest("sequential read", "MiB/s"), remount, jobs.read),
        (Contest("4 KiB write with fsync", "writes/s"), write_edited, jobs.edit),
    ]
    # Taking turns spreads the machine's moods over all contenders.
    for round_number in range(options.rounds):
        for name, make in contenders.items():
            with make(Path(f"{stem}-{name}-{round_number}"), options.drives) as place:
                for contest, prepare, job in rows:
                    prepare(place)
                    with contextlib.ExitStack() as stack:
                        if options.profile and name in ("xlfs", "remote"):
                            data = options.profile / f"{name}-{job.__name__}.perf"
                            stack.enter_context(profiled(place.pids()[0], data))
                        with contending(contest, name, place) as did:
                            did(job(place))
    return [contest for contest, _, _ in rows]

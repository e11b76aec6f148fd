"""Many programs at once, each with files of its own, on xlfs and on the disk below it."""

import argparse
import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from files import read_file, write_blocks, write_synced
from places import KIB, MIB, NOISE, Plain, Site
from processes import profiled
from results import Contest, contending

WORKERS = (8, 64)
FILE_SIZE = 4 * KIB
# Takes a worker's directory, and gives how much it did.
Job = Callable[[Path], float]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=int, action="append", help="that run at once; by default 8 and 64")
    add("--parallel-files", type=int, default=6400, help="of 4 KiB, shared out among the workers")
    add("--parallel-mib", type=int, default=1024, help="shared out as one file for each worker")


class Jobs:
    """Each worker does its share. It ends the benchmark if a result is wrong."""

    def __init__(self, workers: int, options: argparse.Namespace) -> None:
        self._files: int = max(options.parallel_files // workers, 1)
        self._mib: int = max(options.parallel_mib // workers, 1)
        self._fsync_s: float = options.fsync_s

    def _small_files(self, directory: Path) -> Iterator[tuple[str, bytes]]:
        for number in range(self._files):
            name = f"{directory.name}/{number}".encode()
            yield f"{directory}/{number}", name + NOISE[len(name) : FILE_SIZE]

    def create(self, directory: Path) -> float:
        for path, content in self._small_files(directory):
            with open(path, "xb", buffering=0) as file:
                file.write(content)
        return self._files

    def stat(self, directory: Path) -> float:
        for path, content in self._small_files(directory):
            if os.stat(path).st_size != len(content):
                sys.exit(f"bench: {path} has another size than was written")
        return self._files

    def read(self, directory: Path) -> float:
        for path, content in self._small_files(directory):
            with open(path, "rb", buffering=0) as file:
                if file.readall() != content:
                    sys.exit(f"bench: {path} is not what was written")
        return self._files

    def stream_in(self, directory: Path) -> float:
        write_blocks(directory / "large", self._mib)
        return self._mib

    def stream_out(self, directory: Path) -> float:
        read_file(directory / "large", self._mib)
        return self._mib

    def edit(self, directory: Path) -> float:
        count, end = 0, time.monotonic() + self._fsync_s
        with open(directory / "large", "r+b", buffering=0) as file:
            while time.monotonic() < end:
                # The step is a prime number of pages, so the writes scatter.
                write_synced(file.fileno(), count * 997 * 4 * KIB % (self._mib * MIB))
                count += 1
        return count


@contextlib.contextmanager
def team(job: Job, directories: list[Path]) -> Iterator[Callable[[], float]]:
    """Starts a process for each directory. They wait until what this yields is called."""
    forking = multiprocessing.get_context("fork")
    start = forking.Barrier(len(directories) + 1)

    def work(directory: Path, report: Callable[[float], None]) -> None:
        start.wait()
        report(job(directory))

    def let_go() -> float:
        start.wait()
        try:
            return sum(float(pipe.recv()) for pipe in pipes)
        except EOFError:
            sys.exit("bench: a worker failed")

    pipes = []
    with contextlib.ExitStack() as stack:
        for directory in directories:
            ours, theirs = forking.Pipe(duplex=False)
            pipes.append(stack.enter_context(ours))
            with theirs:
                worker = forking.Process(target=work, args=(directory, theirs.send))
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        yield let_go


def compare(home: Path, workers: int, options: argparse.Namespace) -> list[Contest]:
    jobs = Jobs(workers, options)
    cold = "caches dropped" if options.drop_caches else "inodes cached"
    rows: dict[Job, Contest] = {
        job: Contest(f"{workers} workers: {name}", unit)
        for job, name, unit in (
            (jobs.create, "create, write and close", "files/s"),
            (jobs.stat, f"stat, {cold}", "files/s"),
            (jobs.read, f"read, {cold}", "files/s"),
            (jobs.stream_in, "sequential write with fsync", "MiB/s"),
            (jobs.stream_out, f"sequential read, {cold}", "MiB/s"),
            (jobs.edit, "4 KiB write with fsync", "writes/s"),
        )
    }

    def take_turn(name: str, place: Plain) -> None:
        directories = [place.root / str(number) for number in range(workers)]
        for directory in directories:
            directory.mkdir()
        for job, contest in rows.items():
            place.store()
            if job in (jobs.stat, jobs.read, jobs.stream_out):
                place.make_cold(options.drop_caches)
            else:
                place.flush()
            profile = options.profile if place.pids() else None
            with (
                team(job, directories) as let_go,
                profiled(place.pids(), profile, contest.name),
                contending(contest, name, place) as did,
            ):
                did(let_go())
                if job in (jobs.create, jobs.stream_in):
                    place.store()

    for round_number in range(options.rounds):
        with Site(home / f"xlfs-{workers}-{round_number}", options.drives) as site:
            take_turn("xlfs", site)
        take_turn("disk", Plain(home / f"disk-{workers}-{round_number}"))
    return list(rows.values())


def measure(home: Path, options: argparse.Namespace) -> list[Contest]:
    return [it for workers in options.workers or WORKERS for it in compare(home, workers, options)]

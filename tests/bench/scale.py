"""Whether anything costs more in a large store. One drive, and a peer with one."""

import argparse
import os
import random
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from places import MIB, Site, xlfs
from processes import cpu_seconds, seconds, wait_until
from results import Figure

FILES_A_DIRECTORY = 1000
MEMORY_MIB = 256
SECONDS_ALLOWED = {"pause at a restart": 0.5, "pause at a crash": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--files", type=int, default=1_000_000, help="the large store; the small one has a tenth")


def create(path: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    os.write(descriptor, path.encode())
    os.close(descriptor)


def path_of(site: Site, number: int) -> str:
    return f"{site.root}/{number // FILES_A_DIRECTORY}/{number}"


def fill(site: Site, numbers: range) -> None:
    for number in numbers:
        if number % FILES_A_DIRECTORY == 0:
            os.mkdir(os.path.dirname(path_of(site, number)))
        create(path_of(site, number))
    site.store()


def longest_call(site: Site, event: Callable[[], object]) -> float:
    """The longest that a program which appends to a file has to wait around `event`, in seconds."""
    is_over = threading.Event()
    times: list[float] = []
    path, line = site.root / f"appended-{site.pid}", b"line\n"

    def append() -> None:
        with open(path, "ab", buffering=0) as file:
            while not is_over.wait(0.001):
                times.append(seconds(file.write, line))

    def await_appends() -> None:
        enough = len(times) + 500
        wait_until(lambda: appender.done() or len(times) > enough, "appends", pause_s=0.05)

    with ThreadPoolExecutor(1) as pool:
        appender = pool.submit(append)
        try:
            await_appends()
            event()
            await_appends()
        finally:
            is_over.set()
        appender.result()
    old, site.pid = site.pid, site.status()["pid"]
    if site.pid == old or path.read_bytes() != line * len(times):
        sys.exit("bench: the serving process was not replaced, or an append was lost")
    return max(times)


def pauses(site: Site, count: int) -> dict[str, float]:
    """With as many files known to the kernel as the daemon lets it keep."""
    for number in range(min(count, 140_000)):
        os.stat(path_of(site, number))
    site.note_peak()
    return {
        "pause at a restart, s": longest_call(site, lambda: xlfs("restart", site.root)),
        "pause at a crash, s": longest_call(site, lambda: os.kill(site.pid, signal.SIGKILL)),
    }


def costs_at(a: Site, b: Site, count: int, timed: int, drop_caches: bool) -> dict[str, float]:
    """Adds the last `timed` of `count` files. Gives costs by name, which ends in the unit."""
    costs = {}

    def note(name: str, pids: list[int], work: Callable[[], object]) -> None:
        cpu = cpu_seconds(pids)
        costs[f"{name}, us"] = seconds(work) / timed * 1e6
        costs[f"CPU for a {name}, us"] = (cpu_seconds(pids) - cpu) / timed * 1e6

    a.reach_peers()
    # A restart finishes the work in the background that the filling left.
    a.stop()
    b.stop()
    a.flush()
    a.start()
    note("create", a.pids(), lambda: fill(a, range(count - timed, count)))
    a.flush()
    b.start()
    # Until the peer has it. The sender marks it COMPLETED later.
    note("replicated object", a.pids() + b.pids(), lambda: a.reach_peers())
    a.stop()
    a.flush()
    costs["mount, s"] = seconds(a.start)
    paths = [path_of(a, number) for number in random.Random(0).sample(range(count), timed)]
    if drop_caches:
        a.drop_kernel_caches()
    lookup = "cold lookup" if drop_caches else "lookup"
    note(lookup, a.pids(), lambda: [os.stat(path) for path in paths])
    # The kernel now has those files of the drives in memory, as it has all of a small store.
    a.remount()
    note("lookup that needs no disk", a.pids(), lambda: [os.stat(path) for path in paths])
    names = f"before-{count}", f"after-{count}"
    costs["snapshot create, s"] = seconds(xlfs, "snapshot", "create", a.root, names[0])
    for path in paths[:100]:
        Path(path).write_text("changed")
    xlfs("snapshot", "create", a.root, names[1])
    compare = ("diff", a.root, "--from", names[0], "--to", names[1])
    costs["diff of 100 changed files, s"] = seconds(xlfs, *compare)
    costs["usage by directory, s"] = seconds(xlfs, "usage", a.root, "--by", "directory")
    costs |= pauses(a, count)
    print(f"{count} files: {costs}", file=sys.stderr)
    return costs


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    counts = options.files // 10, options.files
    timed = counts[0] // 10
    results = []
    with Site(home / "a", 1) as a, Site(home / "b", 1) as b:
        xlfs("peer", "add", a.root, "b", f"http://{b.address}")
        for done, count in zip((0, counts[0]), counts, strict=True):
            fill(a, range(done, count - timed))
            results.append(costs_at(a, b, count, timed, options.drop_caches))
    figures = []
    for key, small in results[0].items():
        name, unit = key.split(", ")
        limit = SECONDS_ALLOWED.get(name, 1) if unit == "s" else 1.5 * small
        figures.append(Figure(f"{name}, {counts[0]} files", unit, small))
        figures.append(Figure(f"{name}, {counts[1]} files", unit, results[1][key], limit=limit))
    peak = max(a.peak_bytes, b.peak_bytes) / MIB
    return [*figures, Figure("peak resident memory of either site", "MiB", peak, limit=MEMORY_MIB)]

"""What the sections of the benchmark give back, and the stopwatch for a contest."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from places import MIB, Plain
from processes import cpu_seconds, memory_bytes, reset_peak_memory


@dataclass
class Figure:
    """One measurement of xlfs, beside that of a plain directory or MinIO where there is one."""

    name: str
    unit: str
    xlfs: float
    plain: float | None = None
    # What xlfs is meant to stay under.
    limit: float | None = None
    # What it is meant to reach.
    least: float | None = None
    minio: float | None = None


@dataclass
class Contest:
    """One piece of work, done by several contenders in several rounds. A higher rate is better."""

    name: str
    unit: str
    rates: dict[str, list[float]] = field(default_factory=dict)
    # Of the contender's own processes, not of the client that drives them.
    cpu_s: dict[str, list[float]] = field(default_factory=dict)
    peak_mib: dict[str, list[float]] = field(default_factory=dict)
    # Summed over the daemon's threads, so it can exceed the time that the work took.
    lock_wait_s: dict[str, list[float]] = field(default_factory=dict)


def turns(names: Collection[str], options: argparse.Namespace) -> Iterator[tuple[int, str]]:
    """Gives each round's number with each contender. Turns spread the machine's moods over all."""
    for number in range(options.rounds):
        is_for_all = number < (options.rival_rounds or options.rounds)
        yield from ((number, name) for name in names if is_for_all or name in ("xlfs", "disk"))


@contextlib.contextmanager
def contending(contest: Contest, name: str, place: Plain) -> Iterator[Callable[[float], None]]:
    """Times the block, which says how much it did by calling what this yields."""
    amounts: list[float] = []
    pids, waited = place.pids(), place.lock_wait_s()
    for pid in pids:
        reset_peak_memory(pid)
    cpu, start = cpu_seconds(pids), time.perf_counter()
    yield amounts.append
    elapsed = time.perf_counter() - start
    cpu = cpu_seconds(pids) - cpu
    rate = sum(amounts) / elapsed
    contest.rates.setdefault(name, []).append(rate)
    contest.cpu_s.setdefault(name, []).append(cpu)
    peak = sum(memory_bytes(pid, "VmHWM") for pid in pids)
    contest.peak_mib.setdefault(name, []).append(peak / MIB)
    line = f"{name}: {contest.name}: {rate:.1f} {contest.unit} for {elapsed:.2f} s, {cpu:.2f} CPU s"
    if waited is not None:
        waited = (place.lock_wait_s() or 0) - waited
        contest.lock_wait_s.setdefault(name, []).append(waited)
        line += f", {waited:.2f} s waiting for the lock"
    print(line, file=sys.stderr)

"""Mount, S3 and replication traffic on two sites at once, watched for leaks and for divergence."""

import argparse
import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from places import BUILD, KIB, MIB, NOISE, Figure, Server, Site, memory_bytes, reach_peers, run

NAMES = 500
SAMPLES = 120
PAUSE_S = 0.04


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--soak-s", type=float, default=1200, help="how long the soak lasts")
    parser.add_argument("--drain-s", type=float, default=120, help="of load around a drain")


class Writer:
    """Changes one directory at random, and remembers what it must hold."""

    def __init__(self, site: Site, directory: str) -> None:
        self.site = site
        self.directory = directory
        self.files: dict[str, bytes] = {}
        self.steps = 0
        self.chance = random.Random(directory)
        (site.root / directory).mkdir()

    def step(self, name: str, other: str, content: bytes) -> None:
        raise NotImplementedError

    def expect(self, name: str, content: bytes) -> None:
        if content != self.files[name]:
            sys.exit(f"bench: {self.directory}/{name} is not what was written")

    def work_until(self, ended: threading.Event) -> None:
        while not ended.wait(PAUSE_S):
            size = self.chance.choices([KIB, 16 * KIB, 300 * KIB, 6 * MIB], [600, 370, 28, 2])[0]
            content = self.chance.randbytes(16) + (NOISE * (size // MIB + 1))[:size]
            name, other = map(str, self.chance.sample(range(NAMES), 2))
            self.step(name, other, content)
            self.steps += 1

    def check(self, site: Site) -> None:
        if set(os.listdir(site.root / self.directory)) != set(self.files):
            sys.exit(f"bench: {site.root / self.directory} has other names than were written")
        for name in self.files:
            self.expect(name, (site.root / self.directory / name).read_bytes())


class MountWriter(Writer):
    def step(self, name: str, other: str, content: bytes) -> None:
        path = self.site.root / self.directory / name
        action = self.chance.randrange(6) if name in self.files else 0
        if action == 0:
            path.write_bytes(content)
            self.files[name] = content
        elif action == 1:
            with open(path, "r+b", buffering=0) as file:
                file.write(content[:KIB])
                os.fsync(file.fileno())
            self.files[name] = content[:KIB] + self.files[name][KIB:]
        elif action == 2:
            path.rename(path.with_name(other))
            self.files[other] = self.files.pop(name)
        elif action == 3:
            path.unlink()
            del self.files[name]
        else:
            self.expect(name, path.read_bytes())


class S3Writer(Writer):
    def call(self, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        """Tries again, as S3 clients do, when the death of the serving process ends a request."""
        for _ in range(5):
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.site.s3.call(*arguments, **options)
        return self.site.s3.call(*arguments, **options)

    def step(self, name: str, other: str, content: bytes) -> None:
        key, call = f"/bench/{self.directory}/{name}", self.call
        action = self.chance.randrange(20) if name in self.files else 0
        if action < 7:
            status = call("PUT", key, content)[0]
            self.files[name] = content
        elif action < 11:
            status = call("DELETE", key)[0]
            del self.files[name]
        elif action < 12:
            status = call("GET", "/bench", query={"prefix": f"{self.directory}/{other}"})[0]
        else:
            status, stored = call("GET", key)
            self.expect(name, stored)
        if status > 299:
            sys.exit(f"bench: a request about {key} got status {status}")


@contextlib.contextmanager
def under_load(home: Path, drives: int) -> Iterator[tuple[Site, Site, list[Writer]]]:
    """Two peers with writers on each. Afterwards both must hold exactly what was written."""
    history = ",history=1m"
    with (
        Site(home / "a", drives, history) as a,
        Site(home / "b", drives, history) as b,
        ThreadPoolExecutor(4) as pool,
        contextlib.ExitStack() as stack,
    ):
        run(BUILD / "xlfs", "peer", "add", a.root, "b", f"http://{b.address}")
        writers = [
            kind(site, f"{kind.__name__}-{site.home.name}")
            for site in (a, b)
            for kind in (MountWriter, S3Writer)
        ]
        ended = threading.Event()
        stack.callback(ended.set)
        jobs = [pool.submit(writer.work_until, ended) for writer in writers]
        yield a, b, writers
        ended.set()
        for job in jobs:
            job.result()
        for site in (a, b):
            reach_peers(site)
        for site in (a, b):
            site.stop()
            site.start()
            for writer in writers:
                writer.check(site)
        # Each site expires old versions by itself, so only the mounts must be alike.
        run("diff", "-r", a.root, b.root)


def drain_under_load(home: Path, options: argparse.Namespace) -> list[Figure]:
    """Adds a pool and drains the first, while the serving process is killed at random."""
    chance, kills = random.Random(0), 0

    def ask(*arguments: object) -> str:
        """A kill may break off any command, so each is given until it works."""
        command = list(map(str, (BUILD / "xlfs", *arguments)))
        for _ in range(20):
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode == 0:
                return result.stdout
        sys.exit(f"bench: {arguments} failed: {result.stderr}")

    def states() -> list[str]:
        return [
            pool["state"] for pool in json.loads(ask("pool", "list", a.root, "--json"))["pools"]
        ]

    def kill_after(longest_s: float) -> None:
        nonlocal kills
        time.sleep(chance.uniform(longest_s / 2, longest_s))
        with contextlib.suppress(ProcessLookupError):
            os.kill(json.loads(ask("status", a.root, "--json"))["pid"], signal.SIGKILL)
            kills += 1

    with under_load(home, options.drives) as (a, _, writers):
        run("rsync", "-a", f"{options.tree}/", a.root / "tree")
        new = Server(home / "new", options.drives + 2)
        kill_after(options.drain_s / 4)
        ask("pool", "add", a.root, new.pattern)
        kill_after(options.drain_s / 4)
        start = time.perf_counter()
        ask("pool", "drain", a.root, a.pattern, "--yes")
        while states()[0] != "drained":
            kill_after(2)
            if states()[0] == "emptied":
                ask("pool", "drain", a.root, a.pattern, "--yes", "--wait")
        draining = time.perf_counter() - start
        for drive in a.drives:
            shutil.rmtree(drive)
        kill_after(options.drain_s / 4)
        a.pattern = new.pattern
        if run("rsync", "-acni", "--delete", f"{options.tree}/", a.root / "tree"):
            sys.exit("bench: the tree has changed in the drain")
    return [
        Figure("operations around the drain", "", sum(writer.steps for writer in writers)),
        Figure("kills around the drain", "", kills),
        Figure("the drain under load and kills", "s", draining),
    ]


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    memory, descriptors = [], []
    with under_load(home, options.drives) as (a, b, writers):
        for _ in range(SAMPLES):
            memory.append(sum(memory_bytes(site.pid, "RssAnon") for site in (a, b)) / MIB / 2)
            descriptors.append(sum(len(os.listdir(f"/proc/{s.pid}/fd")) for s in (a, b)) / 2)
            if len(memory) % 12 == 0:
                print(f"soak: {memory[-1]:.1f} MiB, {descriptors[-1]} descriptors", file=sys.stderr)
            time.sleep(options.soak_s / SAMPLES)

    figures = [Figure("operations in the soak", "", sum(writer.steps for writer in writers))]
    quarter = SAMPLES // 4
    for name, unit, samples in (("memory", "MiB", memory), ("descriptors", "", descriptors)):
        early = statistics.median(samples[quarter : 2 * quarter])
        late = statistics.median(samples[-quarter:])
        figures.append(Figure(f"a site's {name}, second quarter", unit, early))
        figures.append(Figure(f"a site's {name}, last quarter", unit, late, limit=1.1 * early))
    return figures

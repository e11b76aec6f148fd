"""Mount, S3 and replication traffic on two sites at once, watched for leaks and for divergence."""

import argparse
import contextlib
import os
import random
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from places import BUILD, KIB, MIB, NOISE, Figure, Site, memory_bytes, reach_peers, run

NAMES = 500
SAMPLES = 120
PAUSE_S = 0.04


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--soak-s", type=float, default=1200, help="how long the soak lasts")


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
    def step(self, name: str, other: str, content: bytes) -> None:
        key, call = f"/bench/{self.directory}/{name}", self.site.s3.call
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


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    history = ",history=1m"
    with (
        Site(home / "a", options.drives, history) as a,
        Site(home / "b", options.drives, history) as b,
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
        memory, descriptors = [], []
        for _ in range(SAMPLES):
            memory.append(sum(memory_bytes(site.pid, "RssAnon") for site in (a, b)) / MIB / 2)
            descriptors.append(sum(len(os.listdir(f"/proc/{s.pid}/fd")) for s in (a, b)) / 2)
            if len(memory) % 12 == 0:
                print(f"soak: {memory[-1]:.1f} MiB, {descriptors[-1]} descriptors", file=sys.stderr)
            time.sleep(options.soak_s / SAMPLES)
        ended.set()
        for job in jobs:
            job.result()
        for site in (a, b):
            reach_peers(site)
        for site in (a, b):
            for writer in writers:
                writer.check(site)
        # Each site expires old versions by itself, so only the mounts must be alike.
        run("diff", "-r", a.root, b.root)

    figures = [Figure("operations in the soak", "", sum(writer.steps for writer in writers))]
    quarter = SAMPLES // 4
    for name, unit, samples in (("memory", "MiB", memory), ("descriptors", "", descriptors)):
        early = statistics.median(samples[quarter : 2 * quarter])
        late = statistics.median(samples[-quarter:])
        figures.append(Figure(f"a site's {name}, second quarter", unit, early))
        figures.append(Figure(f"a site's {name}, last quarter", unit, late, limit=1.1 * early))
    return figures

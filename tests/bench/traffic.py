"""Mount and S3 traffic on two peers at once, after which both must hold what was written."""

import contextlib
import http.client
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from places import KIB, MIB, NOISE, Site, xlfs
from processes import run

NAMES = 500
PAUSE_S = 0.04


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
def under_load(
    home: Path, drives: int, last_check: Callable[[Site], None] = lambda _: None
) -> Iterator[tuple[Site, Site, list[Writer]]]:
    """Two peers with writers on each. Once these have ended, each site is checked."""
    history = ",history=1m"
    with (
        Site(home / "a", drives, history) as a,
        Site(home / "b", drives, history) as b,
        ThreadPoolExecutor(4) as pool,
        contextlib.ExitStack() as stack,
    ):
        xlfs("peer", "add", a.root, "b", f"http://{b.address}")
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
            site.reach_peers()
        for site in (a, b):
            site.remount()
            for writer in writers:
                writer.check(site)
        # Each site expires old versions by itself, so only the mounts must be alike.
        run("diff", "-r", a.root, b.root)
        for site in (a, b):
            last_check(site)

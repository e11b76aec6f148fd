"""Replication over a long, fast link: two xlfs sites beside two of MinIO, and rsync.

In a "first copy" the files exist before the sites are joined, and the join is timed too. In the
rows "write and copy" they are written to a joined site, until its peer has them all. For rsync they
are written to a plain directory. Both ends share this machine's processors.
"""

import argparse
import contextlib
import itertools
import math
import os
import random
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from long_link import Host, two_hosts
from places import KIB, MIB, NOISE, Minio, Plain, Server, Site
from processes import profiled, run, running, seconds, succeeds, wait_until
from results import Contest, Figure, contending, turns
from s3 import page_through

SENDERS = ("xlfs", "MinIO", "rsync")
CLIENTS = 32
CHECKED_FILES = 5
PROBE_STREAMS, PROBE_S = 4, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--link-ms", type=int, default=50, help="the round trip of the long link")
    add("--link-mbit", type=int, default=1000, help="its speed, in each direction")
    add("--sent-files", type=int, default=10_000, help="of 4 KiB, that cross it; 0 for none")
    add("--sent-mib", type=int, default=2048, help="in large files; 0 for none")
    add("--sent-file-mib", type=int, default=64, help="of each large file")
    add("--sent-through-mount", action="store_true", help="give xlfs its files so, not by PUT")
    add("--minio-share", type=float, default=1, help="of the small files, that MinIO has to send")
    add("--sender", choices=SENDERS, action="append", help="by default all")


@dataclass
class Load:
    name: str
    unit: str
    count: int
    # How many units each file is.
    weight: int
    noise: bytes

    def content(self, number: int) -> bytes:
        """Nothing repeats in a file, or in small files that travel together and compress as one."""
        if len(self.noise) < MIB:
            return random.Random(number).randbytes(len(self.noise))
        return number.to_bytes(8, "little") + self.noise[8:]

    def put_into(self, server: Server) -> None:
        def request(number: int) -> bytes:
            return server.s3.prepare("PUT", f"/bench/sent/{number}", self.content(number))

        def put_large(number: int) -> None:
            with server.s3.connect() as connection:
                connection.sendall(server.s3.head_of_put(f"/bench/sent/{number}", len(self.noise)))
                connection.sendall(number.to_bytes(8, "little"))
                connection.sendall(memoryview(self.noise)[8:])
                if server.s3.status_of(connection) != 200:
                    sys.exit(f"bench: {server.home} refused a PUT")

        if len(self.noise) < MIB:
            server.s3.send_all(map(request, range(self.count)), CLIENTS)
        else:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(put_large, range(self.count)))

    def write_into(self, place: Plain) -> None:
        (place.root / "sent").mkdir()
        for number in range(self.count):
            (place.root / f"sent/{number}").write_bytes(self.content(number))
        place.store()

    def check(self, server: Server) -> None:
        if len(page_through(server, "sent/")) < self.count:
            sys.exit(f"bench: {server.home} lacks some of what was sent")
        for number in random.Random(0).sample(range(self.count), min(self.count, CHECKED_FILES)):
            if server.s3.call("GET", f"/bench/sent/{number}")[1] != self.content(number):
                sys.exit(f"bench: {server.home} got other bytes than were sent")


class Both(Plain):
    """Two servers, so that a contest counts the CPU time and memory of both."""

    def __init__(self, home: Path, *servers: Server) -> None:
        super().__init__(home)
        self._servers = servers

    def pids(self) -> list[int]:
        return [pid for server in self._servers for pid in server.pids()]


class Race:
    """The calling thread must be on the near host."""

    def __init__(self, near: Host, far: Host, options: argparse.Namespace) -> None:
        self._near = near
        self._far = far
        self._options = options

    @contextlib.contextmanager
    def _far_server(self, server: Server) -> Iterator[None]:
        with self._far.network.entered():
            server.start()
        try:
            yield
        finally:
            with self._far.network.entered():
                server.stop()

    def replicate(
        self, name: str, contest: Contest, load: Load, is_first_copy: bool, home: Path
    ) -> None:
        kind, profile = (Site, self._options.profile) if name == "xlfs" else (Minio, None)
        a, b = (kind(home / site, self._options.drives) for site in "ab")
        a.listen_host = b.listen_host = "0.0.0.0"
        urls = f"http://{self._near.address}:{a.port}", f"http://{self._far.address}:{b.port}"
        is_mounted = kind is Site and self._options.sent_through_mount
        fill = load.write_into if is_mounted else load.put_into
        with a, self._far_server(b):
            a.s3.call("PUT", "/bench")
            if is_first_copy:
                a.keep_versions()
                fill(a)
                a.store()
            else:
                a.join(*urls)
            a.flush()
            with (
                profiled([a.pid, b.pid], profile, contest.name),
                contending(contest, name, Both(home / "both", a, b)) as did,
            ):
                if is_first_copy:
                    a.join(*urls)
                    a.send_existing()
                else:
                    fill(a)
                if isinstance(a, Site):
                    a.reach_peers()
                else:
                    wait_until(lambda: b.count_on_drive("sent") == load.count, name, 900, 0.01)
                did(load.count * load.weight)
            with self._far.network.entered():
                load.check(b)

    def rsync(self, contest: Contest, load: Load, is_first_copy: bool, home: Path) -> None:
        source, target = Plain(home / "source"), Plain(home / "target")
        settings, url = home / "rsyncd.conf", f"rsync://{self._far.address}/bench"
        settings.write_text(f"[bench]\npath = {target.root}\nread only = no\nuid = 0\ngid = 0\n")
        daemon = ["rsync", "--daemon", "--no-detach", "--config", settings, "--log-file=/dev/null"]
        with contextlib.ExitStack() as stack:
            with self._far.network.entered():
                stack.enter_context(running([*daemon], home))
            wait_until(lambda: succeeds("rsync", url), "rsync's daemon")
            if is_first_copy:
                load.write_into(source)
            with contending(contest, "rsync", target) as did:
                if not is_first_copy:
                    load.write_into(source)
                run("rsync", "-a", f"{source.root}/", url)
                target.store()
                did(load.count * load.weight)


def probe(far: Host) -> list[Figure]:
    """What plain TCP gets from the link."""
    with far.network.entered():
        listener = socket.create_server((far.address, 0))

    def connect() -> tuple[socket.socket, socket.socket]:
        return socket.create_connection(listener.getsockname()), listener.accept()[0]

    def round_trip(here: socket.socket, there: socket.socket) -> None:
        here.sendall(b"?")
        there.sendall(there.recv(1))
        here.recv(1)

    def send(here: socket.socket) -> None:
        with here:
            while time.monotonic() < start + PROBE_S:
                here.sendall(NOISE)

    def receive(there: socket.socket) -> int:
        """Counts the last second, by which TCP has found its pace."""
        buffer, total = bytearray(MIB), 0
        with there:
            while size := there.recv_into(buffer):
                total += size * (PROBE_S - 1 < time.monotonic() - start < PROBE_S)
        return total

    with listener, ThreadPoolExecutor(2 * PROBE_STREAMS) as pool:
        heres, theres = zip(*(connect() for _ in range(PROBE_STREAMS)), strict=True)
        trip = statistics.median(seconds(round_trip, heres[0], theres[0]) for _ in range(5))
        start = time.monotonic()
        pool.map(send, heres)
        carried = sum(pool.map(receive, theres))
    return [
        Figure("the link's round trip, without xlfs", "ms", trip * 1000),
        Figure(f"what {PROBE_STREAMS} TCP streams carry, without xlfs", "MiB/s", carried / MIB),
    ]


def loads_of(sender: str, options: argparse.Namespace) -> list[Load]:
    files = math.ceil(options.sent_files * (options.minio_share if sender == "MinIO" else 1))
    mib = options.sent_file_mib
    loads = [
        Load("4 KiB files", "files/s", files, 1, NOISE[: 4 * KIB]),
        Load(f"{mib} MiB files", "MiB/s", options.sent_mib // mib, mib, os.urandom(mib * MIB)),
    ]
    return [load for load in loads if load.count]


def measure(home: Path, options: argparse.Namespace) -> list[Figure | Contest]:
    contests: dict[str, Contest] = {}
    with (
        two_hosts(options.link_ms / 1000, options.link_mbit * 1e6) as (near, far),
        near.network.entered(),
    ):
        race = Race(near, far, options)
        figures = probe(far)
        for _, sender in turns(options.sender or SENDERS, options):
            for load, is_first_copy in itertools.product(loads_of(sender, options), (True, False)):
                name = f"{'first copy' if is_first_copy else 'write and copy'} of {load.name}"
                contest = contests.setdefault(name, Contest(name, load.unit))
                turn = Path(tempfile.mkdtemp(dir=home))
                if sender == "rsync":
                    race.rsync(contest, load, is_first_copy, turn)
                else:
                    race.replicate(sender, contest, load, is_first_copy, turn)
                # Small files take little room, and long to delete.
                if load.unit == "MiB/s":
                    shutil.rmtree(turn)
    return [*contests.values(), *figures]

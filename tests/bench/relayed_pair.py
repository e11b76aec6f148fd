"""Two sites with a relay between them, which delays their traffic and counts its bytes."""

import contextlib
import math
import socket
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from places import Site, xlfs
from processes import free_port, seconds
from relay import Relay


@dataclass
class Link:
    round_trip_s: float = 0
    bits_per_s: float = math.inf

    def to(self, port: int) -> contextlib.closing[Relay]:
        return contextlib.closing(Relay(free_port(), port, self.round_trip_s, self.bits_per_s))


LOOPBACK = Link()
WIDE_AREA = Link(0.020, 100e6)


@dataclass
class Pair:
    primary: Site
    standby: Site
    # It carries what the primary sends.
    relay: Relay

    def set_mode(self, mode: str) -> None:
        xlfs("peer", "set", self.primary.root, "b", "--mode", mode)

    def round_trip_s(self) -> float:
        """As measured, since the relay's timers add to what it is set to."""
        request = self.standby.s3.prepare("HEAD", "/bench")
        with socket.create_connection(("127.0.0.1", self.relay.port)) as connection:

            def call() -> None:
                connection.sendall(request)
                self.standby.s3.status_of(connection)

            return statistics.median(seconds(call) for _ in range(21))


@contextlib.contextmanager
def linked(home: Path, drives: int, link: Link, options: str = "") -> Iterator[Pair]:
    home.mkdir()
    with (
        Site(home / "b", drives, options) as b,
        Site(home / "a", drives, options) as a,
        link.to(b.port) as there,
        link.to(a.port) as back,
    ):
        a.join(back.url, there.url)
        xlfs("role", b.root, "passive")
        a.reach_peers()
        yield Pair(a, b, there)

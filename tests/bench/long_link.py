"""Two hosts with a long, fast link between them, on which TCP behaves as on a real one.

Each host is a network namespace with a TUN device. A process carries packets between the two
devices and delays them, so this needs no netem in the kernel. It needs root.
"""

import contextlib
import fcntl
import multiprocessing
import os
import select
import struct
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from namespaces import Namespace
from processes import run

# From linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TUN, IFF_NO_PI, IFF_VNET_HDR = 0x0001, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x01, 0x02
# Packets that are due this close together are passed on together, which saves wake-ups.
TICK_S = 0.0005


@dataclass
class Host:
    network: Namespace
    address: str


class Lane:
    """One direction. Like a router, it drops a packet that would queue for over a round trip."""

    def __init__(self, source: int, target: int, round_trip_s: float, bits_per_s: float) -> None:
        self.source = source
        self._target = target
        self._round_trip_s = round_trip_s
        self._bits_per_s = bits_per_s
        self._busy_until = 0.0
        # Each packet with the time at which it arrives.
        self.on_the_way: deque[tuple[float, bytes]] = deque()

    def take(self, now: float) -> None:
        with contextlib.suppress(BlockingIOError):
            while packet := os.read(self.source, 1 << 17):
                if self._busy_until < now + self._round_trip_s:
                    sending_s = 8 * len(packet) / self._bits_per_s
                    self._busy_until = max(now, self._busy_until) + sending_s
                    self.on_the_way.append((self._busy_until + self._round_trip_s / 2, packet))

    def give(self, now: float) -> None:
        while self.on_the_way and self.on_the_way[0][0] <= now:
            os.write(self._target, self.on_the_way.popleft()[1])


def carry(lanes: list[Lane]) -> None:
    """Goes on until the process that started it has ended."""
    parent = os.getppid()
    # The programs that are measured must not hold up the network.
    os.nice(-10)
    while os.getppid() == parent:
        if any(lane.on_the_way for lane in lanes):
            time.sleep(TICK_S)
        else:
            select.select([lane.source for lane in lanes], [], [], 1)
        for lane in lanes:
            lane.take(time.monotonic())
            lane.give(time.monotonic())


@contextlib.contextmanager
def device_of(host: Host, other: Host) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        with host.network.entered():
            device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            stack.callback(os.close, device)
            flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR
            fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"long", flags))
            # TCP counts in segments of 1,500 bytes, but hands over up to 64 KiB of them as one.
            fcntl.ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
            run("ip", "address", "add", host.address, "peer", other.address, "dev", "long")
            run("ip", "link", "set", "long", "txqueuelen", 10_000, "up")
        yield device


@contextlib.contextmanager
def two_hosts(round_trip_s: float, bits_per_s: float) -> Iterator[tuple[Host, Host]]:
    with Namespace() as first, Namespace() as second:
        near, far = Host(first, "192.0.2.1"), Host(second, "192.0.2.2")
        with device_of(near, far) as here, device_of(far, near) as there:
            lanes = [
                Lane(*ends, round_trip_s, bits_per_s) for ends in ((here, there), (there, here))
            ]
            carrier = multiprocessing.get_context("fork").Process(target=carry, args=(lanes,))
            carrier.start()
            try:
                yield near, far
            finally:
                carrier.kill()
                carrier.join()

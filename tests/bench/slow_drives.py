"""Drives that take some milliseconds for each read and write, as spinning disks do.

Each is ext4 on a loop device of its own. The device's blocks are in the memory of an nbdkit, which
adds the delay. Requests may overlap, and a flush costs nothing more. They need root.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from disk_images import formatted
from places import Plain, Site
from processes import run, running, start_quietly, tool, wait_until

SIZE = "8G"


@contextlib.contextmanager
def mounted(directory: Path, delay_ms: int) -> Iterator[None]:
    work = directory.with_name(f"{directory.name}.device")
    socket, image = work / "socket", work / "fuse/image"
    image.parent.mkdir(parents=True)
    server: list[object] = [tool("nbdkit"), "--foreground", "--unix", socket, "--threads=32"]
    server += ["--filter=delay", "memory", SIZE, f"rdelay={delay_ms}ms", f"wdelay={delay_ms}ms"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(server, work))
        wait_until(socket.exists, "nbdkit")
        fuse = start_quietly([tool("nbdfuse"), image, "--unix", socket], work)
        stack.callback(fuse.wait)
        wait_until(image.exists, "nbdfuse")
        stack.callback(run, "umount", "--lazy", image.parent)
        stack.enter_context(formatted(image, directory))
        yield


@contextlib.contextmanager
def site(home: Path, drives: int, delay_ms: int) -> Iterator[Plain]:
    place = Site(home, drives)
    place.disks = place.drives
    with contextlib.ExitStack() as stack:
        for drive in place.drives:
            stack.enter_context(mounted(drive, delay_ms))
        yield stack.enter_context(place)


@contextlib.contextmanager
def disk(home: Path, delay_ms: int) -> Iterator[Plain]:
    place = Plain(home)
    with mounted(home, delay_ms):
        yield place

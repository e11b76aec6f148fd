"""Writing files to measure with, and checking them as they are read."""

import os
import sys
from pathlib import Path

from places import KIB, MIB, NOISE, Plain


def stamp(block: bytearray, number: int) -> bytearray:
    """No two blocks are alike, so one that is out of place is noticed."""
    block[:8] = number.to_bytes(8, "little")
    return block


def write_blocks(path: Path, size_mib: int) -> None:
    block = bytearray(NOISE)
    with open(path, "wb") as file:
        for number in range(size_mib):
            file.write(stamp(block, number))
        file.flush()
        os.fsync(file.fileno())


def write_file(place: Plain, name: str, size_mib: int) -> None:
    write_blocks(place.root / name, size_mib)
    place.store()


def write_synced(descriptor: int, offset: int) -> None:
    os.pwrite(descriptor, NOISE[: 4 * KIB], offset)
    os.fsync(descriptor)


def read_file(path: Path, size_mib: int) -> None:
    expected, block = bytearray(NOISE), bytearray(MIB)
    with open(path, "rb", buffering=0) as file:
        for number in range(size_mib):
            if file.readinto(block) != MIB or block != stamp(expected, number):
                sys.exit(f"bench: MiB {number} of {path} is not what was written")

"""File systems of a test's own, to serve as drives. All need root."""

import fcntl
import os
import struct

from harness import run, tool


def mount_tmpfs(drive, options):
    run("mount", "-t", "tmpfs", "-o", options, "tmpfs", drive)


def mount_ext4(drive, size_mib, *mkfs_options):
    image = drive.with_suffix(".img")
    image.unlink(missing_ok=True)
    run(tool("mkfs.ext4"), "-q", "-m0", "-b4096", *mkfs_options, image, f"{size_mib}M")
    run("mount", "-o", "loop", image, drive)


def cut_off(drive):
    """Makes ext4 drop what it has not flushed and fail every call, as when a disk is pulled."""
    shutdown, without_flush = 0x8004587D, 2
    # The request acts on the whole file system, so it must be the test's own.
    assert os.path.ismount(drive)
    descriptor = os.open(drive, os.O_RDONLY)
    try:
        fcntl.ioctl(descriptor, shutdown, struct.pack("I", without_flush))
    finally:
        os.close(descriptor)

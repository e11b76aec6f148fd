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


def mount_xfs(drive, size_mib):
    image = drive.with_suffix(".img")
    with open(image, "wb") as file:
        file.truncate(size_mib << 20)
    run(tool("mkfs.xfs"), "-q", image)
    run("mount", "-o", "loop", image, drive)


def remount(drive):
    """Unmounts a drive that is on an image, and mounts the image again, as a reboot would."""
    run("umount", drive)
    run("mount", "-o", "loop", drive.with_suffix(".img"), drive)


def rot_on_disk(drive, path, offset):
    """Flips a bit of a file beneath its file system, whose cache may still have the sound one."""
    map_extents, after_sync, header_bytes = 0xC020660B, 1, 32
    request = bytearray(struct.pack("QQIIII", offset, 1, after_sync, 0, 1, 0) + bytes(56))
    with open(path, "rb") as file:
        fcntl.ioctl(file, map_extents, request)
    logical, physical, length = struct.unpack_from("QQQ", request, header_bytes)
    assert logical <= offset < logical + length
    with open(drive.with_suffix(".img"), "r+b") as image:
        place = physical + offset - logical
        os.pwrite(image.fileno(), bytes([os.pread(image.fileno(), 1, place)[0] ^ 1]), place)


def drop_cache(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def flip_a_byte(path, offset=None):
    with open(path, "r+b") as file:
        offset = path.stat().st_size // 2 if offset is None else offset
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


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

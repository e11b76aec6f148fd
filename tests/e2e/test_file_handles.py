"""File handles, which an NFS server gives to its clients, outlive the daemon and its cache."""

import ctypes
import errno
import os
import shutil
import struct

import pytest

from harness import wait_until

pytestmark = pytest.mark.root

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD = -100
MAX_HANDLE_BYTES = 128


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def handle_of(path):
    handle = ctypes.create_string_buffer(struct.pack("I", MAX_HANDLE_BYTES), 8 + MAX_HANDLE_BYTES)
    mount_id = ctypes.c_int()
    checked(LIBC.name_to_handle_at(AT_FDCWD, bytes(path), handle, ctypes.byref(mount_id), 0))
    return handle


def read_by_handle(site, handle):
    """A file's text, or a directory's names."""
    mount = os.open(site.mnt, os.O_RDONLY)
    try:
        descriptor = checked(LIBC.open_by_handle_at(mount, handle, os.O_RDONLY))
    finally:
        os.close(mount)
    try:
        return os.read(descriptor, 100).decode()
    except IsADirectoryError:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


@pytest.fixture
def handles(site):
    """Pairs of a handle and what it should read as."""
    directory = site.bucket() / "deep/down"
    directory.mkdir(parents=True)
    (directory / "file").write_text("written")
    site.s3().put_object(Bucket="bucket", Key="implied/object", Body=b"uploaded")
    made = [
        (handle_of(directory / "file"), "written"),
        (handle_of(directory), ["file"]),
        (handle_of(site.mnt / "bucket/implied/object"), "uploaded"),
        (handle_of(site.mnt / "bucket/implied"), ["object"]),
    ]
    site.sync()
    (site.mnt / "bucket/deep").rename(site.mnt / "bucket/moved")
    return made


def test_handles_survive_a_rename_and_a_restart(site, handles):
    site.restart()
    for handle, content in handles:
        assert read_by_handle(site, handle) == content


@pytest.mark.parametrize("damage", ["deleted", "overwritten"])
def test_the_scanner_rebuilds_a_lost_cache(site, handles, damage):
    site.stop()
    if damage == "deleted":
        shutil.rmtree(site.cache)
    else:
        (cache,) = site.cache.glob("*.sqlite")
        cache.write_bytes(b"not a database" * 1000)

    def is_rebuilt():
        try:
            return all(read_by_handle(site, handle) == content for handle, content in handles)
        except OSError as error:
            assert error.errno == errno.ESTALE
            return False

    site.start()
    wait_until(is_rebuilt, "the cache to be rebuilt")


def test_the_handle_of_a_deleted_file_does_not_open_its_successor(site):
    file = site.bucket() / "file"
    file.write_text("first")
    handle = handle_of(file)
    site.sync()
    file.unlink()
    file.write_text("second")

    site.restart()
    with pytest.raises(OSError) as failure:
        read_by_handle(site, handle)
    assert failure.value.errno == errno.ESTALE

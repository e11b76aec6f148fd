"""Making and comparing file trees."""

import errno
import hashlib
import os
import random
import re
import stat
from pathlib import Path

import pytest

from .commands import run

REAL_TREE = Path(os.environ.get("XLFS_TEST_TREE", "/usr/include/linux"))


def random_bytes(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_synced(path, data):
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def errno_of(call, *arguments):
    """The name, such as "EPERM", of the error of a call that must fail."""
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return errno.errorcode[caught.value.errno]


def assert_same_tree(source, copy, *rsync_flags):
    """By content, and by all that `rsync -a` and the further flags preserve."""
    differences = run("rsync", "-anic", "--delete", *rsync_flags, f"{source}/", f"{copy}/").stdout
    assert differences == ""


def snapshot(root):
    """Maps each path below `root` to its mode and its content's digest or its link's target."""
    found = {}
    with os.scandir(root) as entries:
        for entry in entries:
            mode = entry.stat(follow_symlinks=False).st_mode
            content = None
            if stat.S_ISREG(mode):
                with open(entry, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            elif stat.S_ISLNK(mode):
                content = os.readlink(entry)
            elif stat.S_ISDIR(mode):
                found |= {f"{entry.name}/{path}": it for path, it in snapshot(entry).items()}
            found[entry.name] = (stat.filemode(mode), content)
    return found


def _mounts():
    for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines():
        path, options = line.split(" ")[4:6]
        yield Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)), options


def mountpoints():
    """In the order of mounting. Touches none of them, so a dead mount cannot block it."""
    return [path for path, _ in _mounts()]


def mount_options(path):
    return set(dict(_mounts())[path].split(","))


def is_mounted(path):
    return Path(path) in mountpoints()


def detach(path):
    if os.geteuid() == 0:
        run("umount", "--lazy", "--internal-only", "--no-canonicalize", path, check=False)
    else:
        run("fusermount3", "-uz", path, check=False)

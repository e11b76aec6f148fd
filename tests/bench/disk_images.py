"""New ext4 file systems in files, on loop devices. They need root."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from processes import run


@contextlib.contextmanager
def formatted(image: Path, directory: Path) -> Iterator[None]:
    """The image must be all zeros, so that nothing is cleared, now or in the background."""
    with contextlib.ExitStack() as stack:
        device = run("losetup", "--find", "--show", "--direct-io=on", image).strip()
        stack.callback(run, "losetup", "--detach", device)
        run("mkfs.ext4", "-q", "-E", "nodiscard,assume_storage_prezeroed=1", device)
        run("mount", device, directory)
        stack.callback(run, "umount", "--lazy", directory)
        yield

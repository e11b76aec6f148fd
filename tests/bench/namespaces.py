"""Network namespaces that have no name, and so vanish with their last process. They need root."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import Self

from processes import run

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    with open("/proc/thread-self/ns/net") as before:
        try:
            yield
        finally:
            _check(LIBC.setns(before.fileno(), CLONE_NEWNET))


class Namespace:
    """It starts with a loopback device alone."""

    def __enter__(self) -> Self:
        with _coming_back():
            _check(LIBC.unshare(CLONE_NEWNET))
            self._descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            run("ip", "link", "set", "lo", "up")
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets and processes that this thread makes in the block stay in the namespace."""
        with _coming_back():
            _check(LIBC.setns(self._descriptor, CLONE_NEWNET))
            yield

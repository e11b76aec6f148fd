"""What the sections of the benchmark share: figures, and the places and servers to measure in."""

import contextlib
import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from s3_load import Client

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
BUILD = Path(os.environ.get("XLFS_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xlfs/tools/bin"
USER, PASSWORD = "bench", secrets.token_hex(16)
CREDENTIALS = {"XLFS_ROOT_USER": USER, "XLFS_ROOT_PASSWORD": PASSWORD}
NOISE = random.Random(0).randbytes(MIB)


@dataclass
class Figure:
    name: str
    unit: str
    xlfs: float
    plain: float | None = None
    # What xlfs is meant to stay under.
    limit: float | None = None
    # What it is meant to reach.
    least: float | None = None
    minio: float | None = None


def run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"bench: {command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def wait_until(condition: Callable[[], object], what: str, patience_s: float = 120) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"bench: timed out waiting for {what}")
        time.sleep(0.002)


def tool(name: str) -> str:
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    return found or sys.exit(f"bench: {name} is missing; run packaging/install-dependencies test")


def free_port() -> int:
    """Below the ephemeral range, so that it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Plain:
    """A directory to measure in."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home
        home.mkdir()

    def store(self) -> None:
        run("sync", "--file-system", self.home)

    def make_cold(self) -> None:
        run("sync", "--file-system", self.home)
        for directory, _, names in os.walk(self.home):
            for path in (Path(directory, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    with open(path, "rb") as file:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Server(Plain):
    """Drives, and a process that serves them over S3 inside a `with` block."""

    def __init__(self, home: Path, drives: int) -> None:
        super().__init__(home)
        self.pattern = home / (f"d{{1...{drives}}}" if drives > 1 else "d1")
        for number in range(drives):
            (home / f"d{number + 1}").mkdir()
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.s3 = Client(self.port, USER, PASSWORD)
        self.pid = 0
        self.peak_bytes = 0

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.pid:
            self.stop()

    def memory_bytes(self, field: str) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) * KIB for line in lines if line.startswith(field)), 0)

    def note_peak(self) -> None:
        with contextlib.suppress(OSError):
            self.peak_bytes = max(self.peak_bytes, self.memory_bytes("VmHWM:"))


class Site(Server):
    """An xlfs mount of the bucket "bench"."""

    def __init__(self, home: Path, drives: int) -> None:
        super().__init__(home, drives)
        self.root = home / "mnt"
        self.root.mkdir()

    def start(self) -> None:
        options = f"bucket=bench,listen={self.address},cache_dir={self.home}/cache"
        run(BUILD / "xlfs", "mount", self.pattern, self.root, "-o", options)
        self.pid = self.status()["pid"]

    def stop(self) -> None:
        self.note_peak()
        run(BUILD / "xlfs", "umount", "--lazy", self.root)
        self.pid = 0

    def status(self) -> Any:
        return json.loads(run(BUILD / "xlfs", "status", self.root, "--json"))

    def store(self) -> None:
        run(BUILD / "xlfs", "sync", self.root)

    def make_cold(self) -> None:
        self.stop()
        super().make_cold()
        self.start()


class Minio(Server):
    def start(self) -> None:
        settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
        settings |= {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        self._process = subprocess.Popen(
            [tool("minio"), "server", "--quiet", "--address", self.address, self.pattern],
            env=settings | {"HOME": str(self.home)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.pid = self._process.pid
        wait_until(self._is_ready, "MinIO to start")

    def stop(self) -> None:
        self.note_peak()
        self._process.send_signal(signal.SIGTERM)
        self._process.wait()
        self.pid = 0

    def _is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            return self.s3.call("GET", "/")[0] == 200
        return False

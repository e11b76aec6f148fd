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
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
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


@dataclass
class Contest:
    """One piece of work, done by several contenders in several rounds. A higher rate is better."""

    name: str
    unit: str
    rates: dict[str, list[float]] = field(default_factory=dict)
    # Of the contender's own processes, not of the client that drives them.
    cpu_s: dict[str, list[float]] = field(default_factory=dict)
    peak_mib: dict[str, list[float]] = field(default_factory=dict)


def run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"bench: {command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def wait_until(
    condition: Callable[[], object], what: str, patience_s: float = 120, pause_s: float = 0.002
) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"bench: timed out waiting for {what}")
        time.sleep(pause_s)


def tool(name: str) -> str:
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    return found or sys.exit(f"bench: {name} is missing; run packaging/install-dependencies bench")


def free_port() -> int:
    """Below the ephemeral range, so that it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def memory_bytes(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * KIB for line in lines if line.startswith(f"{name}:")), 0)


def io_count(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def cpu_seconds(pids: list[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def start_quietly(command: list[object], home: Path, **settings: str) -> subprocess.Popen[bytes]:
    """With none of the caller's settings or credentials. Its output goes to a log in `home`."""
    with open(home / f"{Path(str(command[0])).name}.log", "ab") as log:
        environment = settings | {"HOME": str(home), "PATH": os.environ["PATH"]}
        return subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)


class Plain:
    """A directory to measure in."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home
        home.mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def pids(self) -> list[int]:
        """The processes that do its work."""
        return []

    def store(self) -> None:
        run("sync", "--file-system", self.home)

    def make_cold(self) -> None:
        self.drop_page_cache()

    def drop_page_cache(self) -> None:
        run("sync", "--file-system", self.home)
        for directory, children, names in os.walk(self.home):
            children[:] = [name for name in children if not os.path.ismount(Path(directory, name))]
            for path in (Path(directory, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    # A running server may delete it meanwhile.
                    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Server(Plain):
    """Drives, and a process that serves them over S3 inside a `with` block."""

    def __init__(self, home: Path, drives: int) -> None:
        super().__init__(home)
        self.pattern = home / (f"d{{1...{drives}}}" if drives > 1 else "d1")
        self.drives = [home / f"d{number + 1}" for number in range(drives)]
        for drive in self.drives:
            drive.mkdir()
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

    def pids(self) -> list[int]:
        return [self.pid]

    def note_peak(self) -> None:
        with contextlib.suppress(OSError):
            self.peak_bytes = max(self.peak_bytes, memory_bytes(self.pid, "VmHWM"))


class Site(Server):
    """An xlfs mount of the bucket "bench"."""

    def __init__(self, home: Path, drives: int, options: str = "") -> None:
        super().__init__(home, drives)
        self._options = options
        self.root = home / "mnt"
        self.root.mkdir()

    def start(self) -> None:
        options = f"bucket=bench,listen={self.address},cache_dir={self.home}/cache{self._options}"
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


def reach_peers(site: Server) -> None:
    run(BUILD / "xlfs", "sync", site.root, "--peers")


@contextlib.contextmanager
def contending(contest: Contest, name: str, place: Plain) -> Iterator[Callable[[float], None]]:
    """Times the block, which says how much it did by calling what this yields."""
    amounts: list[float] = []
    for pid in place.pids():
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    cpu, start = cpu_seconds(place.pids()), time.perf_counter()
    yield amounts.append
    elapsed = time.perf_counter() - start
    peak = sum(memory_bytes(pid, "VmHWM") for pid in place.pids())
    contest.rates.setdefault(name, []).append(sum(amounts) / elapsed)
    contest.cpu_s.setdefault(name, []).append(cpu_seconds(place.pids()) - cpu)
    contest.peak_mib.setdefault(name, []).append(peak / MIB)
    rate = f"{sum(amounts) / elapsed:.1f} {contest.unit}"
    print(f"{name}: {contest.name}: {rate}, {contest.cpu_s[name][-1]:.2f} CPU s", file=sys.stderr)


class Minio(Server):
    def start(self) -> None:
        settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
        settings |= {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        command = [tool("minio"), "server", "--quiet", "--address", self.address, self.pattern]
        self._process = start_quietly(command, self.home, **settings)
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

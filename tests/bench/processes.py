"""Running programs, waiting for them, and reading what they use."""

import contextlib
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xlfs/tools/bin"


def run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"bench: {command[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def start_quietly(command: list[object], home: Path, **settings: str) -> subprocess.Popen[bytes]:
    """With none of the caller's settings or credentials. Its output goes to a log in `home`."""
    with open(home / f"{Path(str(command[0])).name}.log", "ab") as log:
        environment = settings | {"HOME": str(home), "PATH": os.environ["PATH"]}
        return subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)


@contextlib.contextmanager
def running(command: list[object], home: Path, **settings: str) -> Iterator[int]:
    """Starts it quietly, gives its process id, and kills it after the block."""
    with start_quietly(command, home, **settings) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def tool(name: str) -> str:
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    return found or sys.exit(f"bench: {name} is missing; run packaging/install-dependencies bench")


def free_port() -> int:
    """Below the ephemeral range, so that it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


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


def with_descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            # A thread or a process may end meanwhile.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, children.read_text().split())
    # A zombie has no program.
    return [it for it in found if Path(f"/proc/{it}/exe").exists()]


def _field_of(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{name}:")), 0)


def memory_bytes(pid: int, name: str) -> int:
    return _field_of(pid, "status", name) * 1024


def reset_peak_memory(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def io_count(pid: int, name: str) -> int:
    return _field_of(pid, "io", name)


def cpu_seconds(pids: list[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def profiled(pids: list[int], directory: Path | None, name: str) -> Iterator[None]:
    """Records the block with perf and prints where the time went, if there is a directory."""
    if not directory:
        yield
        return
    data = directory / ("-".join(re.findall(r"\w+", name)) + ".perf")
    data.unlink(missing_ok=True)
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-o", str(data)]
    with subprocess.Popen([*record, "-p", ",".join(map(str, pids))]) as perf:
        try:
            wait_until(
                lambda: perf.poll() is not None or (data.exists() and data.stat().st_size), "perf"
            )
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    for order, count in (("dso", 6), ("dso,symbol", 12)):
        report = run("perf", "report", "--stdio", "-q", "--sort", order, "-i", data)
        top = [line.rstrip(" -")[:100] for line in report.splitlines() if line.strip()][:count]
        print(f"The daemon's time in {data.stem}, by {order}:", *top, "", sep="\n", file=sys.stderr)

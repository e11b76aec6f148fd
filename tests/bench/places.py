"""The places to measure in: a plain directory, an xlfs site and a MinIO server."""

import contextlib
import json
import os
import random
import secrets
import signal
from pathlib import Path
from typing import Any, Self

from processes import free_port, memory_bytes, run, start_quietly, tool, wait_until
from s3_load import Client

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
BUILD = Path(os.environ.get("XLFS_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
USER, PASSWORD = "bench", secrets.token_hex(16)
CREDENTIALS = {"XLFS_ROOT_USER": USER, "XLFS_ROOT_PASSWORD": PASSWORD}
CREDENTIALS |= {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}
VERSIONING = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
NOISE = random.Random(0).randbytes(MIB)


def xlfs(*arguments: object) -> str:
    return run(BUILD / "xlfs", *arguments)


class Plain:
    """A directory to measure in."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home
        # A directory on each file system that holds its data.
        self.disks = [home]
        home.mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def pids(self) -> list[int]:
        """The processes that do its work."""
        return []

    def lock_wait_s(self) -> float | None:
        """How long calls have waited for its lock so far, if it counts that."""
        return None

    def store(self) -> None:
        """Waits until all that was written through it is safe."""
        self.flush()

    def flush(self) -> None:
        run("sync", "--file-system", *self.disks)

    def remount(self) -> None:
        """Makes its own processes forget what they have cached."""

    def make_cold(self, drop_caches: bool = False) -> None:
        """The kernel keeps the inodes and directories of the disk, unless told to drop them too."""
        self.remount()
        if drop_caches:
            self.drop_kernel_caches()
        else:
            self.drop_page_cache()

    def drop_kernel_caches(self) -> None:
        """Those of the whole machine. It needs root."""
        self.flush()
        Path("/proc/sys/vm/drop_caches").write_text("3")
        # Loading programs from the disk is no part of the work that is timed next.
        run("cksum", tool("find"), tool("ls"), *(f"/proc/{pid}/exe" for pid in self.pids()))

    def drop_page_cache(self) -> None:
        self.flush()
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
        self.listen_host = "127.0.0.1"
        self.s3 = Client(self.port, USER, PASSWORD)
        self.pid = 0
        self.peak_bytes = 0

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def join(self, own_url: str, peer_url: str) -> None:
        """Makes the server at `peer_url` its peer "b"."""
        raise NotImplementedError

    def send_existing(self) -> None:
        """After a join, starts to send what it held before."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.pid:
            self.stop()

    def pids(self) -> list[int]:
        return [self.pid]

    def keep_versions(self, bucket: str = "bench") -> None:
        self.s3.call("PUT", f"/{bucket}", VERSIONING, {"versioning": ""})

    def count_on_drive(self, prefix: str) -> int:
        """Each object is a directory on each drive. Asking the server would disturb it."""
        directory = self.drives[0] / "bench" / prefix
        with contextlib.suppress(FileNotFoundError):
            links = directory.stat().st_nlink
            return links - 2 if links > 1 else len(os.listdir(directory))
        return 0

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
        options = f"bucket=bench,listen={self.listen_host}:{self.port},cache_dir={self.home}/cache"
        xlfs("mount", self.pattern, self.root, "-o", options + self._options)
        self.pid = self.status()["pid"]

    def stop(self) -> None:
        self.note_peak()
        xlfs("umount", "--lazy", self.root)
        self.pid = 0

    def status(self) -> Any:
        return json.loads(xlfs("status", self.root, "--json"))

    def store(self) -> None:
        xlfs("sync", self.root)

    def lock_wait_s(self) -> float | None:
        return float(self.status()["lock_wait_s"])

    def remount(self) -> None:
        self.stop()
        self.start()

    def join(self, own_url: str, peer_url: str) -> None:
        xlfs("peer", "add", self.root, "b", peer_url, "--own-url", own_url)

    def reach_peers(self) -> None:
        xlfs("sync", self.root, "--peers")


class Minio(Server):
    def start(self) -> None:
        settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
        settings |= {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        address = f"{self.listen_host}:{self.port}"
        command = [tool("minio"), "server", "--quiet", "--address", address, self.pattern]
        self._process = start_quietly(command, self.home, **settings)
        self.pid = self._process.pid
        wait_until(self._is_ready, "MinIO to start")

    def stop(self) -> None:
        self.note_peak()
        self._process.send_signal(signal.SIGTERM)
        self._process.wait()
        self.pid = 0

    def join(self, own_url: str, peer_url: str) -> None:
        for name, url in (("a", own_url), ("b", peer_url)):
            os.environ[f"MC_HOST_{name}"] = url.replace("//", f"//{USER}:{PASSWORD}@")
        self._replicate("add")

    def send_existing(self) -> None:
        """Unasked, MinIO would leave those objects to its slow scanner."""
        self._replicate("resync", "start")

    def _replicate(self, *command: str) -> None:
        run(tool("mc"), "--config-dir", self.home / "mc", "admin", "replicate", *command, "a", "b")

    def _is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            return self.s3.call("GET", "/")[0] == 200
        return False

"""The FUSE programs that are measured, each with the settings that suit the work best."""

import contextlib
import json
import os
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from files import write_blocks
from places import BUILD, PASSWORD, USER, Minio, Plain, Site, xlfs
from processes import (
    free_port,
    run,
    running,
    start_quietly,
    succeeds,
    tool,
    wait_until,
    with_descendants,
)
from s3_load import Client


@dataclass
class Bucket:
    name: str
    port: int
    server_pids: list[int]
    user: str = USER
    password: str = PASSWORD
    # As rclone names the store.
    provider: str = "Minio"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def aws_settings(self) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": self.user, "AWS_SECRET_ACCESS_KEY": self.password}
        return keys | {"AWS_REGION": "us-east-1"}

    def made(self) -> Self:
        client = Client(self.port, self.user, self.password)
        # A cluster that has just started may refuse writes for a moment.
        wait_until(lambda: client.call("PUT", f"/{self.name}")[0] in (200, 409), "a new bucket")
        return self


class Mount(Plain):
    """A FUSE program that runs in the foreground inside a `with` block."""

    # Whether fsync does nothing, so that only closing a file sends it.
    stores_only_on_close = False

    def __init__(self, home: Path, drives: int) -> None:
        super().__init__(home)
        self.drives = drives
        self.root = home / "mnt"
        self.root.mkdir()
        self.cache = home / "cache"
        self.settings: dict[str, str] = {}
        self.server_pids: list[int] = []
        self.cleanup = contextlib.ExitStack()

    def start_server(self) -> None:
        raise NotImplementedError

    def command(self) -> list[object]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self.cleanup)
            self.start_server()
            self._mount()
            self.cleanup.callback(self._unmount)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def pids(self) -> list[int]:
        # An xlfs daemon does its work in a descendant of the process that was started.
        return [*with_descendants(self._process.pid), *self.server_pids]

    def remount(self) -> None:
        self._unmount()
        self._mount()

    def _mount(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir()
        process = self._process = start_quietly(self.command(), self.home, **self.settings)
        wait_until(lambda: process.poll() is not None or self.root.is_mount(), "a mount")
        if process.poll() is not None:
            logs = "".join(log.read_text()[-1000:] for log in self.home.glob("*.log"))
            raise SystemExit(f"bench: {self.command()[0]} did not mount:\n{logs}")

    def _unmount(self) -> None:
        run("fusermount3", "-u", "-z", self.root)
        self._process.wait()


class Passthrough(Mount):
    def start_server(self) -> None:
        (self.home / "data").mkdir()

    def command(self) -> list[object]:
        options = ["--multithreaded", "-o", "attr_timeout=60,entry_timeout=60"]
        options += ["--no-allow-other"] if os.geteuid() != 0 else []
        return [tool("bindfs"), "-f", *options, self.home / "data", self.root]


class OverS3(Mount):
    """Unless it is given a bucket, it starts a MinIO of its own."""

    def __init__(self, home: Path, drives: int, bucket: Bucket | None = None) -> None:
        super().__init__(home, drives)
        self._given = bucket

    def start_own_store(self) -> Bucket:
        minio = self.cleanup.enter_context(Minio(self.home / "minio", self.drives))
        return Bucket("bench", minio.port, minio.pids()).made()

    def start_server(self) -> None:
        self.bucket = self._given or self.start_own_store()
        self.server_pids = self.bucket.server_pids
        self.url = self.bucket.url
        self.settings = self.bucket.aws_settings()


class Remote(OverS3):
    def command(self) -> list[object]:
        options = f"bucket={self.bucket.name},cache_dir={self.cache},state_dir={self.home}/state"
        return [BUILD / "xlfs", "mount", "-f", self.url, self.root, "-o", options]

    def store(self) -> None:
        xlfs("sync", self.root)


class RemoteOfSite(Remote):
    def start_own_store(self) -> Bucket:
        site = self.cleanup.enter_context(Site(self.home / "site", self.drives))
        return Bucket("bench", site.port, site.pids())


class S3fs(OverS3):
    def command(self) -> list[object]:
        bucket = self.bucket
        self.settings = {"AWSACCESSKEYID": bucket.user, "AWSSECRETACCESSKEY": bucket.password}
        options = f"url={self.url},use_path_request_style,tmpdir={self.cache},notsup_compat_dir"
        options += ",enable_noobj_cache,multireq_max=32,parallel_count=8,kernel_cache,big_writes"
        return [tool("s3fs"), bucket.name, self.root, "-f", "-o", options]

    def store(self) -> None:
        """Closing a file has sent it."""


class Rclone(OverS3):
    stores_only_on_close = True

    def command(self) -> list[object]:
        self.port = free_port()
        return [
            *(tool("rclone"), "mount", f":s3:{self.bucket.name}", self.root),
            *(f"--s3-provider={self.bucket.provider}", f"--s3-endpoint={self.url}"),
            *("--s3-env-auth", f"--cache-dir={self.cache}"),
            *("--rc", "--rc-no-auth", f"--rc-addr=127.0.0.1:{self.port}"),
            # The delay lets rsync rename its temporary file before that is sent.
            *("--vfs-cache-mode=writes", "--vfs-write-back=1s", "--transfers=16"),
            *("--s3-no-check-bucket", "--s3-no-head", "--s3-disable-checksum"),
            *("--s3-chunk-size=16M", "--s3-upload-cutoff=32M"),
            *("--dir-cache-time=1h", "--attr-timeout=1h"),
        ]

    def _ask(self, call: str, **arguments: object) -> Any:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/{call}",
            json.dumps(arguments).encode(),
            {"content-type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def store(self) -> None:
        def has_dirty_file() -> bool:
            """A file joins the queue only some time after its close has returned."""
            notes = (path for path in (self.cache / "vfsMeta").rglob("*") if path.is_file())
            with contextlib.suppress(FileNotFoundError):
                return any(b'"Dirty": false' not in note.read_bytes() for note in notes)
            return True

        def is_idle() -> bool:
            cache = self._ask("vfs/stats")["diskCache"]
            # The last file need not sit out the delay.
            if cache["uploadsQueued"] == 1:
                for item in self._ask("vfs/queue")["queue"]:
                    with contextlib.suppress(OSError):
                        self._ask("vfs/queue-set-expiry", id=item["id"], expiry=-1)
            return not (cache["uploadsQueued"] or cache["uploadsInProgress"] or has_dirty_file())

        wait_until(is_idle, "rclone's uploads", 3600, pause_s=0.02)


class Weed(Mount):
    def start_server(self) -> None:
        (self.home / "data").mkdir()
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer")
            for kind in ("", ".grpc")
        }
        self.filer = f"127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
        command: list[object] = [tool("weed"), "server", "-ip=127.0.0.1", "-filer"]
        command += [f"-dir={self.home}/data", "-master.telemetry=false", "-master.peers=none"]
        command += [f"-filer.localSocket={self.home}/filer.sock"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        server = running(command, self.home, TMPDIR=str(self.home))
        self.server_pids = [self.cleanup.enter_context(server)]
        probe = [tool("curl"), "-sf", "--noproxy", "*", "-F", "file=@/etc/os-release"]
        probe.append(f"http://127.0.0.1:{ports['filer.port']}/probe")
        wait_until(lambda: succeeds(*probe), "weed", pause_s=0.2)

    def __enter__(self) -> Self:
        super().__enter__()
        # A new server takes over ten seconds for the first write through a mount.
        write_blocks(self.root / "first", 1)
        return self

    def command(self) -> list[object]:
        return [
            *(tool("weed"), "mount", f"-filer={self.filer}", f"-dir={self.root}"),
            *(f"-cacheDir={self.cache}", f"-localSocket={self.home}/mount.sock"),
            *("-allowOthers=false", "-cacheCapacityMB=0"),
        ]

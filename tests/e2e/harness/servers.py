"""The servers under test: xlfs sites, and real MinIO."""

import contextlib
import json
import os
import select
import signal
import urllib.request
from pathlib import Path

from .certificates import make_certificate
from .commands import PATIENCE, XLFS, free_port, run, tool, unavailable, wait_until
from .trees import detach, is_mounted

ROOT_USER = "test-admin"
ROOT_PASSWORD = "test-secret-key"
ROOT_ENVIRONMENT = {"XLFS_ROOT_USER": ROOT_USER, "XLFS_ROOT_PASSWORD": ROOT_PASSWORD}


class Server:
    """Something with drives that speaks S3 on loopback. `name` is also its alias in `lab.mc`."""

    def __init__(self, lab, name, drives):
        """`drives` is how many to make, or another server whose drives to take over."""
        self.lab = lab
        self.name = name
        self.directory = lab.directory / name
        self.directory.mkdir()
        if isinstance(drives, Server):
            self.drives = drives.drives
        else:
            self.drives = [self.directory / f"d{number}" for number in range(1, drives + 1)]
            for drive in self.drives:
                drive.mkdir()
        count = len(self.drives)
        self.pattern = str(self.drives[0].parent / (f"d{{1...{count}}}" if count > 1 else "d1"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.peer_url = self.url
        # For the server's process, from its next start.
        self.env = {}
        self.log = self.directory / "daemon.log"
        self.process = None

    def alias(self, access_key, secret_key):
        """As `mc` takes it in MC_HOST_NAME."""
        return self.url.replace("//", f"//{access_key}:{secret_key}@")

    def s3(self, access_key=ROOT_USER, secret_key=ROOT_PASSWORD):
        """A boto3 client that never retries."""
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=access_key,
            aws_secret_access_key=secret_key,
            region_name="us-east-1",
            verify=os.environ.get("SSL_CERT_FILE"),
            config=Config(
                signature_version="s3v4",
                s3={"addressing_style": "path"},
                retries={"total_max_attempts": 1},
                proxies={},
                read_timeout=60 * PATIENCE,
            ),
        )

    def _log_tail(self):
        return self.log.read_text(errors="replace")[-4000:]

    def _wait_for_start(self, is_ready):
        def started():
            assert self.process.poll() is None, f"{self.name} died:\n{self._log_tail()}"
            return is_ready()

        wait_until(started, f"{self.name} to start", timeout=90)


class Site(Server):
    """An xlfs daemon in the foreground. It keeps its drives and port across restarts."""

    def __init__(self, lab, name, drives=4, options=(), mount=True, listen=True):
        super().__init__(lab, name, drives)
        self.mnt = self.directory / "mnt"
        self.mnt.mkdir()
        self.cache = self.directory / "cache"
        self.options = list(options)
        self.mount = mount
        self.listen = listen
        # A command that runs the daemon, such as prlimit.
        self.wrapper = []
        # A test sets this if it leaves the site unable to store its changes when it stops.
        self.may_fail_last_flush = False

    @property
    def address(self):
        """What commands take as SITE."""
        return self.mnt if self.mount else self.pattern

    def start(self, *options):
        """Returns when the site is usable. `options` are for this run only."""
        options = [f"cache_dir={self.cache}", *self.options, *options]
        if self.listen:
            options.append(f"listen=127.0.0.1:{self.port}")
        command = ["mount", self.pattern, self.mnt, "-f"] if self.mount else ["serve", self.pattern]
        self._launch(*command, "-o", ",".join(options))
        return self

    def run_config(self, lines, wait=True):
        """Starts `xlfs run` on a config of the drives, mountpoint and `lines`; gives its path."""
        config = self.directory / "site.toml"
        config.write_text(
            f'drives = "{self.pattern}"\nmountpoint = "mnt"\ncache_dir = "cache"\n{lines}'
        )
        self._launch("run", config, wait=wait)
        return config

    def _launch(self, *arguments, wait=True):
        assert self.process is None
        environment = ROOT_ENVIRONMENT | self.env
        self.process = self.lab.spawn(
            *self.wrapper, XLFS, *arguments, log=self.log, env=environment
        )
        if wait:
            self._wait_for_start(
                lambda: not self.xlfs("status", self.address, check=False).returncode
            )

    def stop(self):
        """Stops cleanly, and checks that the daemon says so."""
        if self.mount:
            self.xlfs("umount", self.mnt)
        else:
            self.process.terminate()
        assert self.wait() == 0, self._log_tail()

    def wait(self):
        """Waits for the daemon to end, and returns its exit status."""
        status = self.process.wait(timeout=120 * PATIENCE)
        self.process = None
        return status

    def kill(self, leave_mount=False):
        """kill -9 of the whole daemon."""
        ended = []
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                ended.append(os.pidfd_open(pid))
        self.process.kill()
        assert self.wait() == -signal.SIGKILL, self._log_tail()
        for descriptor in ended:
            select.select([descriptor], [], [], 60)
            os.close(descriptor)
        if not leave_mount and is_mounted(self.mnt):
            detach(self.mnt)

    def pids(self):
        """The keeper, the starter and the serving process, without asking any of them."""
        found = [self.process.pid]
        for pid in found:
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return found

    def server_pid(self):
        return self.status()["pid"]

    def send_signal(self, number):
        """Sends it to all processes of the daemon."""
        os.killpg(self.process.pid, number)

    def kill_server(self, number=signal.SIGKILL):
        """Ends the serving process alone, and returns when another has taken over."""
        pid = self.server_pid()
        os.kill(pid, number)
        wait_until(lambda: pid not in self.pids(), "the serving process to end", interval=0.005)
        self.status()

    def top(self, interval="100ms"):
        arguments = ["top", self.address, "--once", "--json", "--interval", interval]
        return json.loads(self.xlfs(*arguments).stdout)

    def restart(self, *options):
        self.stop()
        return self.start(*options)

    def xlfs(self, *arguments, env=None, **options):
        return run(XLFS, *arguments, env=ROOT_ENVIRONMENT | (env or {}), **options)

    def sync(self, peers=False, timeout=100):
        flags = ["--peers"] if peers else []
        limit = f"{timeout * PATIENCE}s"
        self.xlfs("sync", self.address, *flags, "--timeout", limit, timeout=timeout + 10)

    def status(self):
        return json.loads(self.xlfs("status", self.address, "--json").stdout)

    def warnings(self):
        """All but the one that a test's drives, which are on one disk, always get."""
        return [line for line in self.status()["warnings"] if "share 1 file system" not in line]

    def versions(self, path):
        """Newest first."""
        return json.loads(self.xlfs("versions", path, "--json").stdout)["versions"]

    def add_peer(self, other, *flags):
        own = ["--own-name", self.name, "--own-url", self.peer_url]
        self.xlfs("peer", "add", self.address, other.name, other.peer_url, *own, *flags)

    def peer(self, other):
        """What `xlfs status` says of it."""
        return next(peer for peer in self.status()["peers"] if peer["name"] == other.name)

    def preload(self, name, **variables):
        """Runs it with a library of tests/support, from the next start."""
        library = XLFS.with_name(f"lib{name}.so")
        if not library.exists():
            unavailable(f"{library} is not built; run tests/run")
        self.env |= {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}
        return self

    def skew_clock(self, seconds):
        """From the next start."""
        return self.preload("skewed_clock", SKEW_SECONDS=seconds)

    def check(self):
        """The exit status and the line of `xlfs status --check`."""
        result = self.xlfs("status", self.address, "--check", check=False)
        return result.returncode, result.stdout

    def refusal(self, *options):
        """What a start that must fail says."""
        options = ",".join([f"cache_dir={self.cache}", *self.options, *options])
        command = ["mount", self.pattern, self.mnt, "-o", options]
        result = self.xlfs(*command, env=self.env, check=False)
        if result.returncode == 0:
            self.xlfs("umount", self.mnt)
        assert result.returncode in (1, 2), result.stderr
        assert ROOT_PASSWORD not in result.stderr
        return result.stderr

    def bucket(self, name="bucket"):
        """Makes a bucket through the mount, and returns its path."""
        (self.mnt / name).mkdir()
        return self.mnt / name


class Minio(Server):
    def use_tls(self):
        """Gives its certificate."""
        self.url = self.peer_url = self.url.replace("http:", "https:")
        return make_certificate(self.directory / "certs")

    def start(self):
        self.launch(self.pattern)
        return self.wait_until_ready()

    def launch(self, *drives):
        assert self.process is None
        self.process = self.lab.spawn(
            tool("minio"),
            *("server", "--quiet", "--address", f"127.0.0.1:{self.port}"),
            *("--certs-dir", self.directory / "certs", *drives),
            log=self.log,
            env={
                "HOME": self.directory,
                "MINIO_ROOT_USER": ROOT_USER,
                "MINIO_ROOT_PASSWORD": ROOT_PASSWORD,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CI_CD": "1",
            }
            | self.env,
        )

    def wait_until_ready(self):
        self._wait_for_start(self._is_ready)
        return self

    def wait_until_sent(self, bucket, key):
        """Waits until MinIO has replicated the key, and has no more sends of it under way.

        Each send ends by writing back the tags that it began with, so call this before changing
        them. It reads the drives, because a HEAD or GET of a PENDING version starts one more send.
        Do not call it after setting a legal hold: MinIO sends that, but leaves it PENDING.
        """
        files = [drive / bucket / key / "xl.meta" for drive in self.drives]
        wait_until(
            lambda: not any(b"=PENDING;" in file.read_bytes() for file in files),
            f"MinIO to send {key}",
        )

    def stop(self):
        self.process.terminate()
        self.process.wait(timeout=60)
        self.process = None

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"{self.url}/minio/health/cluster", timeout=5).close()
        except OSError:
            return False
        return True

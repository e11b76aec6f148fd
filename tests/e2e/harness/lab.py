"""One test's scratch directory, processes, mounts and time limit."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from unittest import mock

from relay import Relay

from .commands import CRASH_REPORT, PATIENCE, XLFS, environment, free_port, run, tool, unavailable
from .servers import ROOT_PASSWORD, ROOT_USER, Minio, Site
from .trees import detach, mountpoints


class Lab:
    """On exit it ends all that it started, and fails the test if a daemon crashed."""

    def __init__(self, time_limit_s):
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):
            unavailable("/dev/fuse cannot be opened")
        parent = os.environ.get("XLFS_TEST_DIR", "/var/tmp")
        self.directory = Path(tempfile.mkdtemp(prefix="xlfs-test.", dir=parent)).resolve()
        # Some tests act as other users.
        self.directory.chmod(0o755)
        self._servers = []
        self._processes = []
        self._adopted = []
        self._relays = []
        self._timed_out = False
        self._watchdog = threading.Timer(time_limit_s * PATIENCE, self._time_out)

    def site(self, name="a", **arguments):
        """A site that is not started yet. See Site for the arguments."""
        self._servers.append(Site(self, name, **arguments))
        return self._servers[-1]

    def minio(self, name="minio", drives=4, tls=False):
        """A MinIO server that is not started yet. With `tls`, all that starts later trusts it."""
        self._servers.append(Minio(self, name, drives))
        if tls:
            os.environ["SSL_CERT_FILE"] = str(self._servers[-1].use_tls())
        return self._servers[-1]

    def relay(self, server):
        """Puts a network that can fail between `server` and the peers that it is given from now."""
        self._relays.append(Relay(free_port(), server.port))
        server.peer_url = self._relays[-1].url
        return self._relays[-1]

    def mc(self, *arguments, env=None, **options):
        """Runs mc, with an alias for each server."""
        aliases = {
            f"MC_HOST_{server.name}": server.alias(ROOT_USER, ROOT_PASSWORD)
            for server in self._servers
        }
        command = [tool("mc"), "--config-dir", self.directory / "mc", "--no-color", *arguments]
        return run(*command, env=aliases | (env or {}), **options)

    def stop_mounts(self):
        """Stops the mounts of a URL, which need their store until then."""
        for server in self._servers:
            if server.pattern.startswith("http") and server.process is not None:
                server.stop()

    def spawn(self, *command, log, env=None, **options):
        """Starts a process that ends with the test, or with pytest if that is killed."""
        with open(log, "ab") as output:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "--", *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment(env),
                start_new_session=True,
                **options,
            )
        self._processes.append(process)
        return process

    def pids(self):
        return [process.pid for process in self._processes]

    def adopt(self, mountpoint):
        """Takes charge of a daemon that the test put in the background. Returns its pidfd."""
        status = json.loads(run(XLFS, "status", mountpoint, "--json").stdout)
        self._adopted.append(os.pidfd_open(status["keeper"]["pid"]))
        return self._adopted[-1]

    def __enter__(self):
        self._previous_handler = signal.signal(signal.SIGUSR1, self._raise_time_out)
        # Each daemon notes there which paths have held its drives.
        self._state_home = mock.patch.dict(
            os.environ, XDG_STATE_HOME=str(self.directory / ".state")
        )
        self._state_home.start()
        self._watchdog.start()
        return self

    def __exit__(self, *_):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        self._state_home.stop()
        try:
            problems = self._stop_sites()
        finally:
            self._watchdog.cancel()
            self._watchdog.join()
            signal.signal(signal.SIGUSR1, self._previous_handler)
            self._kill_all()
            for process in self._processes:
                process.wait()
            for relay in self._relays:
                relay.close()
            for descriptor in self._adopted:
                os.close(descriptor)
            for mountpoint in reversed(mountpoints()):
                if mountpoint.is_relative_to(self.directory):
                    detach(mountpoint)
            logs = {log: log.read_text(errors="replace") for log in self.directory.glob("*/*.log")}
            self._delete()
        for log, text in logs.items():
            print(f"----- {log}\n{text[-6000:]}")
            if report := CRASH_REPORT.search(text):
                problems.append(f"{log} has a report:\n{text[report.start() :][:12000]}")
        if self._timed_out:
            problems.append("the test ran out of time")
        assert not problems, "\n".join(problems)

    def _stop_sites(self):
        """A clean stop is part of every test: leaks and races at exit are reported only then."""
        problems = []
        for server in self._servers:
            if isinstance(server, Site) and server.process is not None:
                with contextlib.suppress(ProcessLookupError):
                    server.send_signal(signal.SIGCONT)
                server.process.terminate()
                allowed = (0, 1) if server.may_fail_last_flush else (0,)
                if (status := server.wait()) not in allowed:
                    problems.append(f"{XLFS.name} {server.name} ended with status {status}")
        return problems

    def _kill_all(self):
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        for descriptor in self._adopted:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(descriptor, signal.SIGKILL)

    def _time_out(self):
        # Only the daemon's death releases a system call that is stuck in its mount.
        self._timed_out = True
        self._kill_all()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    @staticmethod
    def _raise_time_out(*_):
        raise AssertionError("the test ran out of time")

    def _delete(self):
        if os.environ.get("XLFS_TEST_KEEP"):
            print(f"kept {self.directory}")
        else:
            for mountpoint in self.directory.glob("*/mnt"):
                if not os.access(mountpoint, os.W_OK):
                    run(XLFS, "unguard", mountpoint, check=False)
            shutil.rmtree(self.directory, ignore_errors=True)

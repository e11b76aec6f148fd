"""GlusterFS with a dispersed volume of six bricks at 4+2. It needs root."""

import os
import signal
from pathlib import Path

from mount_programs import Mount
from namespaces import Namespace
from processes import run, start_quietly, succeeds, tool, wait_until, with_descendants

BRICKS, REDUNDANCY = 6, 2
# GlusterFS refuses bricks at a loopback address. This one exists only in its namespace.
ADDRESS = "192.0.2.1"
# Its daemons write here whatever they are told, so they see scratch directories in these places.
STATE = ("/var/lib/glusterd", "/var/log/glusterfs", "/run")
# What its manual advises for many small files.
SETTINGS = (
    ("group", "metadata-cache"),
    ("group", "nl-cache"),
    ("performance.readdir-ahead", "on"),
    ("performance.parallel-readdir", "on"),
)


class Gluster(Mount):
    def start_server(self) -> None:
        network = self.cleanup.enter_context(Namespace())
        with network.entered():
            run("ip", "address", "add", ADDRESS, "dev", "lo")
            self._start_glusterd()
        bricks = [f"{ADDRESS}:{self.home}/brick{number}" for number in range(BRICKS)]
        volume = [*self._command_line(), "volume"]
        wait_until(lambda: succeeds(*volume, "list"), "glusterd", pause_s=0.1)
        run(
            *volume,
            "create",
            "bench",
            "disperse",
            BRICKS,
            "redundancy",
            REDUNDANCY,
            *bricks,
            "force",
        )
        for setting in SETTINGS:
            run(*volume, "set", "bench", *setting)
        run(*volume, "start", "bench")
        wait_until(lambda: run(*volume, "status").count(" Y ") == BRICKS + 1, "bricks and healer")

    def pids(self) -> list[int]:
        return [*super().pids(), *with_descendants(self._glusterd)]

    def _start_glusterd(self) -> None:
        """It is the first process of a PID namespace, so its end ends all that it has started."""
        script = ""
        for path in STATE:
            (self.home / Path(path).name).mkdir()
            script += f"mount --bind ~/{Path(path).name} {path} && "
        run("cp", "-r", "/var/lib/glusterd/groups", self.home / "glusterd")
        script += f"exec {tool('glusterd')} --no-daemon"
        isolated = ["unshare", "--mount-proc", "--pid", "--fork", "--kill-child"]
        parent = start_quietly([*isolated, "sh", "-c", script], self.home)
        self.cleanup.callback(parent.wait)
        wait_until(lambda: len(with_descendants(parent.pid)) > 1, "unshare")
        self._glusterd = with_descendants(parent.pid)[1]
        self.cleanup.callback(os.kill, self._glusterd, signal.SIGKILL)
        # Until then, a command would reach the host's own glusterd if there is one.
        wait_until((self.home / "run/glusterd.socket").exists, "glusterd")

    def _command_line(self) -> list[object]:
        inside: list[object] = ["nsenter", "--mount", "--net", "--pid", "--target", self._glusterd]
        return [*inside, tool("gluster"), "--mode=script"]

    def command(self) -> list[object]:
        return [
            *("nsenter", "--net", "--target", self._glusterd, tool("glusterfs"), "--no-daemon"),
            *(f"--volfile-server={ADDRESS}", "--volfile-id=bench"),
            *(f"--log-file={self.home}/client.log", "--attribute-timeout=600"),
            *("--entry-timeout=600", "--fopen-keep-cache", self.root),
        ]

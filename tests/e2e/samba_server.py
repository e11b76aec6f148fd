"""A Samba server on loopback that shares one directory with guests."""

import os
import signal
import socket

from harness import free_port, run, tool, wait_until


class Samba:
    def __init__(self, lab, share):
        self.lab = lab
        self.home = lab.directory / "samba"
        self.home.mkdir()
        self.port = free_port()
        settings = {
            "interfaces": "127.0.0.1",
            "bind interfaces only": "yes",
            "smb ports": self.port,
            "disable netbios": "yes",
            "load printers": "no",
            "server role": "standalone server",
            "map to guest": "bad user",
            "log file": self.home / "smbd.log",
            "private dir": self.home,
            "ncalrpc dir": self.home / "ncalrpc",
        } | {f"{kind} directory": self.home for kind in ("lock", "state", "cache", "pid")}
        self.config = self.home / "smb.conf"
        self.config.write_text(
            "[global]\n"
            + "".join(f"{name} = {value}\n" for name, value in settings.items())
            + f"[share]\npath = {share}\nread only = no\nguest ok = yes\nforce user = root\n"
        )

    def __enter__(self):
        command = [tool("smbd"), "--foreground", "--no-process-group", "--configfile", self.config]
        self._server = self.lab.spawn(*command, log=self.home / "output.log")
        wait_until(self._is_listening, "smbd")
        return self

    def __exit__(self, *_):
        os.killpg(self._server.pid, signal.SIGTERM)
        self._server.wait(timeout=60)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def client(self, commands):
        """Runs smbclient's commands, which must all succeed, and gives their output."""
        share = ["//127.0.0.1/share", "--port", self.port, "--no-pass", "--configfile", self.config]
        output = run(tool("smbclient"), *share, "-c", f"prompt; recurse; {commands}").stdout
        assert "NT_STATUS" not in output
        return output

"""Whole hosts in namespaces, each with systemd and an installed xlfs, on a network of their own."""

import contextlib
import json
import os
import signal
from pathlib import Path

from .commands import XLFS, run, tool, unavailable, wait_until

NAMES = ("first", "second", "third")
ADDRESSES = {name: f"192.0.2.{number}" for number, name in enumerate(NAMES, 1)}


def install(destination):
    """`cmake --install` for /usr, below a directory that is laid out as Debian's root."""
    for name in ("lib", "sbin"):
        (destination / "usr" / name).mkdir(parents=True)
        (destination / name).symlink_to(f"usr/{name}")
    run(tool("cmake"), "--install", XLFS.parent, "--prefix", "/usr", env={"DESTDIR": destination})
    return destination


def own_cgroup():
    table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
    mounts = [line.split(" ") for line in table.split("\n") if line]
    hierarchy = next((Path(fields[1]) for fields in mounts if fields[2] == "cgroup2"), None)
    if not hierarchy or not os.access(hierarchy, os.W_OK):
        unavailable("there is no cgroup2 hierarchy to write to")
    return hierarchy / Path("/proc/self/cgroup").read_text().split("0::/")[-1].strip()


class Network:
    """Its hosts reach each other as NAME.example, and nothing else. On exit all are gone."""

    def __init__(self, lab, installed):
        for program in ("systemctl", "ip"):
            tool(program)
        self.lab = lab
        self.installed = installed
        self._hosts = []
        ready = lab.directory / "switch.ready"
        script = f"ip link add name lan up type bridge && touch {ready} && exec sleep infinity"
        log = lab.directory / "switch.log"
        self._switch = lab.spawn("unshare", "--net", "sh", "-c", script, log=log)
        wait_until(ready.exists, "the network")

    def boot(self, name):
        """A new host with four empty drives, /data/d1 to /data/d4."""
        number = len(self._hosts)
        host = Host(self.lab, name, self.lab.directory / f"{name}-{number}")
        self._hosts.append(host)
        host.boot(self.installed)
        port = f"name port{number} master lan up type veth peer name eth0 netns {host.pid}"
        run("nsenter", "--target", self._switch.pid, "--net", "ip", "link", "add", *port.split())
        host.run(f"""
            ip link set eth0 address 02:00:00:00:00:0{NAMES.index(name) + 1} up
            ip address add {ADDRESSES[name]}/24 dev eth0
            for drive in /data/d{{1..4}}; do mount --mkdir -t tmpfs disk $drive; done
        """)
        return host

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.destroy()


class Host:
    def __init__(self, lab, name, directory):
        self.lab = lab
        self.name = name
        self.directory = directory
        self.pid = None
        self._process = None
        self._cgroup = own_cgroup() / f"{lab.directory.name}.{directory.name}"

    def boot(self, installed):
        (self.directory / "etc").mkdir(parents=True)
        names = [f"{address} {name}.example {name}\n" for name, address in ADDRESSES.items()]
        (self.directory / "etc/hosts").write_text("127.0.0.1 localhost\n" + "".join(names))
        self._cgroup.mkdir()
        log = self.directory / "boot.log"
        self._process = self.lab.spawn(
            *("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup),
            *("unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--kill-child"),
            *(Path(__file__).with_name("boot-host"), self.name, self.directory, installed),
            log=log,
        )
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")

        def is_up():
            assert self._process.poll() is None, f"{self.name} did not boot:\n{log.read_text()}"
            self.pid = children.read_text().strip()
            return (
                self.pid
                and Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n"
                and self.succeeds("systemctl is-active multi-user.target")
            )

        wait_until(is_up, f"{self.name} to boot")
        services = self.output("systemctl list-units --type service --plain --no-legend")
        assert [line.split()[0] for line in services.splitlines()] == ["systemd-journald.service"]

    def run(self, script, user="root", **options):
        """Runs bash there. Any command that fails ends the script."""
        home = "/root" if user == "root" else f"/home/{user}"
        return run(
            *("nsenter", "--target", self.pid, "--all", "--root", "--wd"),
            *("setpriv", "--reuid", user, "--regid", user, "--init-groups"),
            *("env", "-i", "PATH=/usr/sbin:/usr/bin", f"HOME={home}", "LANG=C.UTF-8"),
            *("bash", "-e", "-o", "pipefail", "-c", f"cd\n{script}"),
            **options,
        )

    def output(self, script, **options):
        return self.run(script, **options).stdout

    def succeeds(self, script, **options):
        return self.run(script, check=False, **options).returncode == 0

    def json(self, script):
        return json.loads(self.output(script))

    def path(self, path):
        """A file there, for system calls. A program that resolves links itself, as rsync does,
        would end up at this machine's root."""
        return Path(f"/proc/{self.pid}/root{path}")

    def copy_in(self, *paths):
        """Copies files of this machine to the same places there."""
        archive = run("tar", "--create", *paths, text=False).stdout
        self.run("tar --extract --directory /", input=archive, text=False)

    def add_service(self, name, *paths):
        """As if its package were installed: its unit, and `paths` of this machine."""
        self.copy_in(f"/usr/lib/systemd/system/{name}.service", *paths)

    def add_user(self, name, number):
        self.run(f"""
            echo {name}:x:{number}:{number}::/home/{name}:/bin/bash >>/etc/passwd
            echo {name}:x:{number}: >>/etc/group
            install -d -o {name} -g {name} /home/{name}
        """)

    def destroy(self):
        """Ends it as a fire would, but keeps its journal for the test's report."""
        if self._process and self._process.poll() is None:
            self.run("journalctl >/var/log/test/journal.log", check=False)
            os.kill(int(self.pid), signal.SIGKILL)
            self._process.wait(timeout=60)
        wait_until(self._remove_cgroup, f"the processes of {self.name} to end")

    def _remove_cgroup(self):
        for directory, _, _ in os.walk(self._cgroup, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(directory)
        return not self._cgroup.exists()

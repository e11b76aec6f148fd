"""A PostgreSQL cluster in a directory of the test's choice."""

import os
import shutil

from .commands import run, tool, wait_until


class Postgres:
    """It refuses to run as root, so then it runs as nobody, and a mount needs `MOUNT_OPTIONS`."""

    OWNER = "nobody" if os.geteuid() == 0 else None
    MOUNT_OPTIONS = ("allow_other",) if OWNER else ()

    def __init__(self, lab, data):
        self.lab = lab
        self.data = data
        self.sockets = lab.directory / "postgresql"
        for directory in (data, self.sockets):
            directory.mkdir(exist_ok=True)
            if self.OWNER:
                shutil.chown(directory, self.OWNER)
        # Debian's wrappers on PATH would look for a system-wide cluster.
        self.programs = os.path.dirname(os.path.realpath(tool("initdb")))
        connection = {"PGHOST": self.sockets, "PGUSER": "test", "PGDATABASE": "postgres"}
        self.manner = {"env": connection | {"LC_ALL": "C"}, "cwd": "/", "user": self.OWNER}

    def run(self, program, *arguments, **options):
        return run(f"{self.programs}/{program}", *arguments, **self.manner, **options)

    def spawn(self, program, *arguments):
        log = self.sockets / f"{program}.log"
        return self.lab.spawn(f"{self.programs}/{program}", *arguments, log=log, **self.manner)

    def create(self):
        self.run("initdb", "--data-checksums", "--auth=trust", "-U", "test", "-D", self.data)

    def start(self):
        """Returns the server's process, once it takes connections."""
        server = self.spawn(
            "postgres", "-D", self.data, "-k", self.sockets, "-c", "listen_addresses="
        )
        wait_until(lambda: self.run("pg_isready", check=False).returncode == 0, timeout=90)
        return server

    def query(self, text):
        return self.run("psql", "-XAtc", text).stdout.strip()

    def pgbench_books(self):
        """How many of pgbench's transactions it holds, and whether they add up."""
        query = """SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts)
                   FROM pgbench_history"""
        count, balanced = self.query(query).split("|")
        return int(count), balanced == "t"

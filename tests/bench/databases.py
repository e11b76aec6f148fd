"""pgbench on a site with a distant peer, beside a FUSE passthrough and PostgreSQL's own standby."""

import argparse
import contextlib
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from mount_programs import Passthrough
from places import MIB
from processes import free_port, io_count, profiled, wait_until
from relayed_pair import WIDE_AREA, linked
from results import Figure

# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None
RUNS = ("passthrough", "standby", "async", "strict")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pgbench-scale", type=int, default=20, help="of the database")
    add("--pgbench-clients", type=int, default=8, help="that run at once")
    add("--pgbench-s", type=int, default=60, help="how long each run lasts")
    add("--pgbench-run", choices=RUNS, action="append", help="by default all")


class Database:
    """A cluster with PostgreSQL's default settings, on a loopback port."""

    def __init__(self, data: Path, options: argparse.Namespace) -> None:
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._programs = found[-1] if found else sys.exit("bench: install postgresql")
        self._options = options
        self.data = data
        self.port = free_port()
        self.pid = 0
        data.mkdir(mode=0o700)
        if OWNER:
            shutil.chown(data, OWNER)

    def _start(self, program: str, *arguments: object) -> subprocess.Popen[str]:
        settings = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": "bench"}
        return subprocess.Popen(
            [self._programs / program, *map(str, arguments)],
            env=settings | {"PGDATABASE": "postgres"},
            cwd="/",
            user=OWNER,
            text=True,
            stdout=subprocess.DEVNULL if program == "postgres" else subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def call(self, program: str, *arguments: object) -> str:
        with self._start(program, *arguments) as process:
            output = process.communicate()[0]
        return output if process.returncode == 0 else sys.exit(f"bench: {program}: {output}")

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        def is_ready() -> bool:
            with self._start("pg_isready") as probe:
                return probe.wait() == 0

        with self._start("postgres", "-D", self.data, "-k", "", "-h", "127.0.0.1") as server:
            try:
                self.pid = server.pid
                wait_until(is_ready, "PostgreSQL to start", pause_s=0.1)
                yield
            finally:
                server.send_signal(signal.SIGQUIT)

    @contextlib.contextmanager
    def filled(self) -> Iterator[None]:
        self.call("initdb", "--auth=trust", "--no-sync", "-U", "bench", "-D", self.data)
        with self.serving():
            self.call("pgbench", "--initialize", f"--scale={self._options.pgbench_scale}")
            self.call("psql", "-Xc", "CHECKPOINT")
            yield

    def written_bytes(self) -> int:
        """By write calls. A process's count includes its children that have ended."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        total = 0
        for pid in (*map(int, children), self.pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                total += io_count(pid, "wchar")
        return total

    def tps(self, meanwhile: Callable[[], None] = lambda: None) -> float:
        load = [f"--client={self._options.pgbench_clients}", f"--time={self._options.pgbench_s}"]
        with self._start("pgbench", *load, "--no-vacuum") as pgbench:
            while pgbench.poll() is None:
                meanwhile()
                time.sleep(0.37)
            output = pgbench.communicate()[0]
        found = re.search(r"^tps = ([0-9.]+)", output, re.MULTILINE)
        return float(found[1]) if found else sys.exit(f"bench: pgbench: {output}")


def on_passthrough(home: Path, options: argparse.Namespace) -> float:
    with Passthrough(home / "passthrough", options.drives) as place:
        database = Database(place.root / "data", options)
        with database.filled():
            return database.tps()


def with_own_standby(home: Path, options: argparse.Namespace) -> float:
    primary, standby = (Database(home / name, options) for name in ("primary", "standby"))
    with primary.filled(), WIDE_AREA.to(primary.port) as relay:
        primary.call("pg_basebackup", "--write-recovery-conf", "-c", "fast", "-D", standby.data)
        with open(standby.data / "postgresql.auto.conf", "a") as settings:
            settings.write(f"primary_conninfo = 'host=127.0.0.1 port={relay.port} user=bench'\n")
        with standby.serving():
            primary.call("psql", "-Xc", "ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.call("psql", "-Xc", "SELECT pg_reload_conf()")
            state = "SELECT sync_state FROM pg_stat_replication"
            wait_until(lambda: primary.call("psql", "-XAtc", state) == "sync\n", "the standby")
            return primary.tps()


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    runs = options.pgbench_run or RUNS
    figures, least = [], {}
    for name, mode, run in (
        ("passthrough", "async", on_passthrough),
        ("standby", "strict", with_own_standby),
    ):
        if name in runs:
            figures.append(Figure(f"pgbench, {name}, without xlfs", "TPS", run(home, options)))
            least[mode] = 0.7 * figures[-1].xlfs
    with linked(home / "pair", options.drives, WIDE_AREA, ",allow_other" if OWNER else "") as pair:
        site, database = pair.primary, Database(pair.primary.root / "data", options)
        rpos: list[float] = []

        def note_rpo() -> None:
            rpos.append(site.status()["peers"][0]["rpo_seconds"])

        with database.filled():
            for mode in (mode for mode in ("async", "strict") if mode in runs):
                site.reach_peers()
                pair.set_mode(mode)
                sent, wrote = pair.relay.request_bytes, database.written_bytes()
                with profiled(site.pids(), options.profile, mode):
                    tps = database.tps(note_rpo) if mode == "async" else database.tps()
                site.reach_peers()
                sent, wrote = pair.relay.request_bytes - sent, database.written_bytes() - wrote
                figures += [
                    Figure(f"pgbench, {mode} peer", "TPS", tps, least=least.get(mode)),
                    Figure(f"{mode}: PostgreSQL wrote", "MiB", wrote / MIB),
                    Figure(f"{mode}: sent to the peer", "MiB", sent / MIB, limit=2 * wrote / MIB),
                ]
    if rpos:
        cuts = statistics.quantiles(rpos, n=100, method="inclusive")
        figures += [
            Figure("async: RPO, median", "s", cuts[49]),
            Figure("async: RPO, 99th percentile", "s", cuts[98], limit=2),
        ]
    return figures

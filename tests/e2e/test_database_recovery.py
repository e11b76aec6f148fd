"""PostgreSQL under load comes back from a peer's last cut, and from a moment of the history."""

import os
import random
import shutil
import signal
import time
from datetime import UTC, datetime

import pytest

from groups import last_cut, standby_pair
from harness import Postgres, run, wait_until

# The whole trial takes about seven minutes.
IS_WHOLE = bool(os.environ.get("XLFS_TEST_SLOW"))
KILLS, RESTORES = (20, 10) if IS_WHOLE else (1, 1)


class Load:
    """pgbench on a database, and how many of its transactions had committed at known times."""

    def __init__(self, database, seeded):
        self._database = database
        self._seeded = seeded
        for stale in (database.data / "postmaster.pid", *database.sockets.glob(".s.PGSQL*")):
            stale.unlink(missing_ok=True)
        self._server = database.start()
        self._pgbench = database.spawn("pgbench", "--client=3", "--time=900", "--no-vacuum")
        self._counts = []
        self.count()

    def count(self):
        count = int(self._database.query("SELECT count(*) FROM pgbench_history"))
        self._counts.append((time.time(), count))
        return count

    def go_on(self, seconds):
        """For up to twice as long, and sometimes through a checkpoint."""
        end, first = time.time() + seconds * self._seeded.uniform(1, 2), self.count()
        if self._seeded.random() < 0.5:
            self._database.query("CHECKPOINT")
        wait_until(lambda: self.count() > first + 10 and time.time() > end, "the load", 60, 0.1)

    def committed_by(self, moment):
        return max((count for seen, count in self._counts if seen <= moment), default=0)

    def end(self):
        self._server.send_signal(signal.SIGQUIT)
        for process in (self._server, self._pgbench):
            process.wait(timeout=60)


def create(lab, site):
    database = Postgres(lab, site.mnt / "bucket/data")
    database.create()
    with open(database.data / "postgresql.conf", "a") as settings:
        settings.write("shared_buffers = 4MB\nmax_wal_size = 64MB\n")
    server = database.start()
    database.run("pgbench", "--initialize", "--scale=1")
    database.run("pgbench", "--transactions=5")
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=60) == 0
    return database


def transactions_in(lab, data):
    """Starts PostgreSQL there, and checks all that can be checked."""
    survivor = Postgres(lab, data)
    for stale in (data / "postmaster.pid", *survivor.sockets.glob(".s.PGSQL*")):
        stale.unlink(missing_ok=True)
    server = survivor.start()
    count, balanced = survivor.pgbench_books()
    survivor.run("pg_amcheck", "--install-missing", "--heapallindexed")
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=120) == 0 and balanced
    survivor.run("pg_checksums", "--check", "-D", data)
    return count


@pytest.mark.time_limit(120 + 60 * KILLS)
@pytest.mark.parametrize("mode", ["async", "strict"])
def test_the_peer_has_what_the_rpo_promised_whenever_the_primary_is_killed(lab, mode):
    a, b, _ = standby_pair(lab, *Postgres.MOUNT_OPTIONS)
    database, seeded = create(lab, a), random.Random(mode)
    a.sync(peers=True)
    a.xlfs("peer", "set", a.mnt, "b", "--mode", mode)
    for _ in range(KILLS):
        load = Load(database, seeded)
        load.go_on(2)
        asked = time.time()
        promised = load.committed_by(asked - a.peer(b)["rpo_seconds"])
        committed = load.count()
        a.kill()
        load.end()
        run("cp", "-a", last_cut(b, a) / "bucket/data", copy := lab.directory / "copy")
        assert transactions_in(lab, copy) >= (committed if mode == "strict" else promised)
        shutil.rmtree(copy)
        a.start()
        a.sync(peers=True)


@pytest.mark.time_limit(120 + 60 * RESTORES)
def test_a_running_database_can_be_restored_to_a_moment(lab):
    site = lab.site(options=["history=1d", *Postgres.MOUNT_OPTIONS]).start()
    site.bucket()
    database = create(lab, site)
    load = Load(database, random.Random(1))
    load.go_on(3)
    moments = []
    for _ in range(RESTORES):
        moments.append((time.time(), load.count()))
        load.go_on(1.5)
    database.query("DROP TABLE pgbench_accounts")
    load.end()

    for moment, most in moments:
        at = datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
        site.xlfs("restore", database.data, "--at", at, "--yes")
        # The history has a cut for each second, but a busy machine can be late with one.
        assert load.committed_by(moment - 10) <= transactions_in(lab, database.data) <= most + 3

"""Outages, promotions, failing back, and rebuilding a lost site."""

from pathlib import Path

import pytest

from harness import slow, tool, wait_until

from .steps import ON_BOOTED_HOSTS, copy_between, runbook, status

pytestmark = ON_BOOTED_HOSTS


def test_an_outage_and_its_conflicts(first, second):
    first.run("echo agreed >/mnt/files/report.txt; xlfs sync /mnt/files --peers")
    first.run("xlfs peer set /mnt/files second --mode strict")
    second.run("systemctl stop xlfs@files")
    first.run("echo first >/mnt/files/report.txt")
    with runbook("A PEER IS DOWN") as steps:
        wait_until(lambda: status(first)["peers"][0]["owed_count"], "the file to settle")
        assert "report.txt" in steps.run(first)
        steps.run(first)
        first.run("sync /mnt/files/report.txt")
        steps.run(first)
        first.run("systemctl stop xlfs@files")
        second.run("systemctl start xlfs@files; echo second >/mnt/files/report.txt")
        second.run("xlfs sync /mnt/files")
        first.run("systemctl start xlfs@files")
        steps.run(first)

    with runbook("SETTLE CONFLICTS") as steps:
        listing = steps.run(second, first)
        (conflict,) = first.json("xlfs conflicts /mnt/files --json")["conflicts"]
        (loser,) = conflict["losers"]
        assert loser["time"] in listing and loser["version_id"] in listing
        assert steps.run(first, TIME=loser["time"]) == "first\n"
        steps.run(first, VERSION=loser["version_id"])
    first.run("xlfs sync /mnt/files --peers")
    assert second.output("cat /mnt/files/report.txt") == "first\n"
    assert second.json("xlfs conflicts /mnt/files --json")["count"] == 0


@slow
def test_promoting_a_site_and_rebuilding_the_lost_one(network, first, second):
    with runbook("PROMOTE A SITE") as steps:
        steps.run(second)
        assert not second.succeeds("touch /mnt/files/refused")
        first.run("mkdir /mnt/files/db; echo rows >/mnt/files/db/table")
        steps.run(second)
        assert not first.succeeds("touch /mnt/files/refused")
        first.destroy()
        steps.run(second)
        assert "db" in steps.run(second)
    second.run("echo more >>/mnt/files/db/table")

    third = network.boot("third")
    with runbook("REBUILD A LOST SITE") as steps:
        steps.run(second)
        copy_between(second, third, "/etc/xlfs")
        steps.run(third)
        steps.run(second)
        steps.run(second)
    assert third.output("cat /mnt/files/early /mnt/files/db/table") == "early\nrows\nmore\n"
    assert [peer["name"] for peer in status(second)["inbound"]] == ["third"]


class Database:
    """PostgreSQL in /mnt/files/db of a host."""

    def __init__(self, host):
        self.host = host
        self.programs = Path(tool("initdb")).resolve().parent
        host.add_user("dba", 1600)

    def run(self, command):
        return self.host.output(f"PATH={self.programs}:$PATH; {command}", user="dba")

    def start(self):
        options = "-k /tmp -c listen_addresses="
        self.run(f"pg_ctl start --wait -t 120 -D /mnt/files/db -o '{options}' -l log >/dev/null")

    def stop(self):
        self.run("pg_ctl stop -D /mnt/files/db")

    def ask(self, query):
        return self.run(f"psql -h /tmp -XAt -c '{query}' postgres").strip()

    def rows(self):
        return int(self.ask("SELECT count(*) FROM orders"))


@pytest.mark.time_limit(600)
def test_a_database_fails_over_and_back(first, second):
    old, new = Database(first), Database(second)
    promotion = runbook("PROMOTE A SITE")
    promotion.run(second)
    first.run("install -d -o dba -g dba -m 700 /mnt/files/db")
    old.run("initdb --data-checksums --auth=trust -D /mnt/files/db")
    old.start()
    old.ask("CREATE TABLE orders AS SELECT generate_series(1, 1000) AS n")
    old.ask("CHECKPOINT")
    table = old.ask("SELECT pg_relation_filepath($$orders$$)")
    first.run("xlfs sync /mnt/files --peers")
    with runbook("REHEARSE A RECOVERY") as steps:
        steps.run(second)
        assert "| succeeded |" in steps.run(second)

    first.run("ip link set eth0 down")
    old.ask("DELETE FROM orders WHERE n <= 400")
    old.ask("CHECKPOINT")
    first.run("pkill -KILL --uid dba; systemctl kill --signal KILL xlfs@files")
    first.run("systemctl stop xlfs@files")
    with promotion as steps:
        assert "--take-over" in steps.take()
        steps.run(second)
        steps.run(second)
    new.start()
    assert new.rows() == 1000
    new.ask("INSERT INTO orders VALUES (1001)")

    first.run("ip link set eth0 up")
    with runbook("FAIL BACK") as steps:
        steps.run(first)
        assert status(first)["role"] == "passive"
        assert f"db/{table}" in steps.run(second)
        # Without its cache, the server shows what the files hold.
        new.stop()
        new.start()
        assert new.rows() == 1001
        assert second.run("xlfs status /mnt/files --check", check=False).returncode == 1
        steps.run(second)
        new.stop()
        steps.run(first)
    old.run("pg_checksums --check -D /mnt/files/db")
    old.start()
    assert old.rows() == 1001
    old.stop()
    assert [status(host)["role"] for host in (first, second)] == ["active", "passive"]
    for host in (first, second):
        wait_until(lambda host=host: host.succeeds("xlfs status /mnt/files --check"), "OK")

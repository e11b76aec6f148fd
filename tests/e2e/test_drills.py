"""Drills, and the measurements that the report keeps."""

import os

import pytest

from groups import report, running, standby_pair
from harness import XLFS, Postgres, random_bytes, snapshot, wait_until
from strangers import OTHER, as_user


def drill(site, when, script, *arguments, **options):
    command = ("drill", site.mnt, "--at", when, "--", "sh", "-ec", script, "-", *arguments)
    return site.xlfs(*command, **options)


def test_a_drill_changes_only_its_copy_while_replication_goes_on(lab):
    a, b, _ = standby_pair(lab)
    (a.mnt / "bucket/large").write_bytes(random_bytes(5 << 20))
    (a.mnt / "bucket/note").write_text("before\n")
    a.sync(peers=True)
    script = """
        echo after >"$1/bucket/note"
        "$2" sync "$1" --peers
        cat "$3/bucket/note" bucket/note
        echo middle | dd of=bucket/large bs=1 seek=3000000 conv=notrunc,fsync status=none
        mv bucket/large bucket/moved
        mkdir bucket/new
        cmp -n 3000000 bucket/moved "$3/bucket/large"
        ls "$XLFS_DRILL/bucket"
    """
    shown = drill(b, "a", script, a.mnt, XLFS, b.mnt)
    assert shown.stdout.split() == ["after", "before", "moved", "new", "note"]
    assert "succeeded" in shown.stderr
    assert snapshot(b.mnt) == snapshot(a.mnt)
    assert sorted(os.listdir(b.mnt / "bucket")) == ["large", "note"]

    assert drill(b, "a", "exit 7", check=False).returncode == 7
    assert "the last drill" in b.restart().check()[1]
    assert "nowhere" in drill(b, "nowhere", "true", check=False).stderr
    drills = report(b, "report")["drills"]
    assert [(one["succeeded"], one["exit_status"]) for one in drills] == [(True, 0), (False, 7)]
    assert "**failed with status 7**" in b.xlfs("report", b.mnt).stdout


@pytest.mark.root
def test_a_copy_is_hidden_from_other_users_and_goes_with_a_killed_drill(lab, site):
    (site.bucket() / "note").write_text("private")
    site.xlfs("snapshot", "create", site.mnt, "now")
    told = lab.directory / "told"
    script = 'echo "$XLFS_DRILL" >"$0.new"; mv "$0.new" "$0"; exec sleep infinity'
    with running(lab, XLFS, "drill", site.mnt, "--at", "now", "--", "sh", "-c", script, told):
        wait_until(told.exists, "the drill")
        directory = os.path.dirname(told.read_text().strip())
        for place in ("copy", "private/copy"):
            assert as_user(OTHER, 'cat "$1"', f"{directory}/{place}/bucket/note").returncode == 1
    wait_until(lambda: not os.path.exists(directory), "the copy to go")
    (interrupted,) = wait_until(lambda: report(site, "report")["drills"], "the record")
    assert (interrupted["succeeded"], interrupted["exit_status"]) == (False, None)


@pytest.mark.time_limit(400)
def test_postgresql_under_load_passes_its_checks_in_a_drill(lab):
    a, b, _ = standby_pair(lab, *Postgres.MOUNT_OPTIONS)
    postgres = Postgres(lab, a.mnt / "bucket/db")
    postgres.create()
    server = postgres.start()
    postgres.run("pgbench", "--initialize", "--quiet")
    load = postgres.spawn("pgbench", "--client", "4", "--time", "300", "--no-vacuum")
    wait_until(lambda: postgres.pgbench_books()[0] > 300, "some transactions", timeout=90)
    before, _ = postgres.pgbench_books()
    a.xlfs("snapshot", "create", a.mnt, "busy")
    after, _ = postgres.pgbench_books()
    a.sync(peers=True)
    assert load.poll() is None

    script = f"""
        export PATH={postgres.programs}:$PATH PGHOST={postgres.sockets} PGPORT=5499
        export PGUSER=test PGDATABASE=postgres
        rm bucket/db/postmaster.pid
        pg_ctl start --silent --wait -t 200 -D bucket/db -l $PGHOST/drill.log \
            -o "-k $PGHOST -c listen_addresses="
        pg_amcheck --all --install-missing --heapallindexed
        psql -XAtc 'SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts)
                    FROM pgbench_history'
        pg_ctl stop --silent -D bucket/db
        pg_checksums --check -D bucket/db >&2
    """
    user = ["setpriv", "--reuid", postgres.OWNER] if postgres.OWNER else []
    checked = b.xlfs("drill", b.mnt, "--at", "busy", "--", *user, "sh", "-ec", script, timeout=300)
    count, is_balanced = checked.stdout.strip().split("|")
    # A transaction may be in the log just before it shows, so each client may be one ahead.
    assert before <= int(count) <= after + 4 and is_balanced == "t"
    for process in (load, server):
        process.terminate()
        process.wait(timeout=120)


def test_the_report_keeps_thirteen_months_across_restarts(lab):
    a, b, _ = standby_pair(lab)
    (a.mnt / "bucket/file").write_bytes(random_bytes(1 << 20))
    a.xlfs("snapshot", "create", a.mnt, "kept", "--lock", "1h")
    a.sync(peers=True)
    drill(a, "kept", "true")
    before = report(a, "report")
    after = report(a.restart(), "report")
    assert after["measured_since"] == before["measured_since"]
    assert after["measured_seconds"] > before["measured_seconds"]
    assert (
        after["peers"][0]["rpo_history"][0]["hour"] == before["peers"][0]["rpo_history"][0]["hour"]
    )
    assert (
        after["peers"][0]["steady_state"]["samples"]
        >= before["peers"][0]["steady_state"]["samples"]
        > 0
    )
    document = a.xlfs("report", a.mnt).stdout
    assert "Worst RPO of b" in document and "| The newest locked | kept |" in document

    b.stop()
    for days, drills in ((390, 1), (430, 0)):
        a.stop()
        assert len(report(a.skew_clock(days * 86400).start(), "report")["drills"]) == drills

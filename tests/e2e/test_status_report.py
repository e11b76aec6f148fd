"""`xlfs status` with --check and --watch, and `xlfs report`."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import XLFS, run, tool, wait_until, write_synced
from monitoring import V2, Scraper, samples_in
from remote_mounts import Proxy, RemoteMount


def check(site, *flags):
    result = site.xlfs("status", site.address, "--check", *flags, check=False)
    [line] = result.stdout.splitlines()
    assert line.startswith(f"XLFS {['OK', 'WARNING', 'CRITICAL', 'UNKNOWN'][result.returncode]}: ")
    return result.returncode, line


def report(site, *flags):
    """The JSON, and then the Markdown."""
    outputs = [site.xlfs("report", site.address, *flags, *more).stdout for more in (["--json"], [])]
    return json.loads(outputs[0]), outputs[1]


def test_check_gives_the_exit_status_of_a_monitoring_plugin(pair):
    a, b = pair
    bucket = a.bucket()
    a.sync(peers=True)
    assert a.warnings() and check(a, "--max-rpo", "1m")[0] == 0

    b.stop()
    write_synced(bucket / "file", b"from a")
    wait_until(lambda: "the RPO of peer b is" in check(a, "--max-rpo", "1ms")[1], "the RPO")
    wait_until(lambda: "peer b is offline" in check(a)[1], "the outage")
    assert "RPO" not in check(a, "--max-rpo", "1h")[1]
    assert (check(a)[0], check(b)[0]) == (2, 2)
    wrong = {"XLFS_ROOT_PASSWORD": "not-the-one"}
    assert a.xlfs("status", a.url, "--check", env=wrong, check=False).returncode == 3

    a.stop()
    write_synced(b.start().mnt / "bucket/file", b"from b")
    a.start()
    wait_until(lambda: check(a)[0] == 1 and "1 conflict" in check(a)[1], "the conflict")
    a.kill(leave_mount=True)
    assert check(a)[0] == 2


def test_status_shows_what_old_versions_hold_and_warns_if_they_never_expire(lab):
    a, b = lab.site("a", drives=8, options=["scanner_speed=fastest"]).start(), lab.site("b").start()
    for name in ("kept", "ruled"):
        a.bucket(name)
    assert a.warnings() == []
    a.add_peer(b)
    for size in (3072, 1024, 10):
        a.s3().put_object(Bucket="kept", Key="k", Body=b"x" * size)
    lab.mc("ilm", "rule", "add", "--expire-days", "9", "a/kept")
    lab.mc("ilm", "rule", "add", "--noncurrent-expire-days", "9", "a/ruled")
    wait_until(lambda: (a.status()["usage"] or {}).get("noncurrent_bytes") == 4096, "a scan")
    assert a.status()["buckets_without_expiry"] == ["kept"]
    screen = a.xlfs("status", a.mnt).stdout
    assert "never expire in the replicated bucket kept," in screen
    assert "4.0 KiB in 2 old versions" in screen
    assert len(screen.splitlines()) <= 24
    assert a.restart("history=30d").warnings() == []


def test_the_commands_cope_with_a_daemon_that_has_yet_to_be_upgraded(site):
    """A package replaces the command, but a daemon of release 0.1.0 runs on until it is stopped."""
    added_since = {"audit_log", "backups", "burst", "drills", "keeper", "measured_seconds", "pools"}
    added_since |= {"scrub", "snapshots", "unfolded"}
    documents = {"status": site.status(), "report": report(site)[0]}

    def as_of_old(_method, target, *_):
        document = documents[target.rpartition("/")[2].rstrip("?")]
        old = {name: value for name, value in document.items() if name not in added_since}
        return 200, {}, json.dumps(old).encode()

    with Proxy(site) as daemon:
        daemon.answers = as_of_old
        assert re.search(r"^Unsettled: +nothing", site.xlfs("status", daemon.url).stdout, re.M)
        assert site.xlfs("status", daemon.url, "--check").stdout.startswith("XLFS OK")
        assert "older release" in site.xlfs("report", daemon.url, check=False).stderr


def test_watch_outlasts_a_restart_and_ends_with_its_reader(lab, site):
    output = lab.directory / "watch.out"
    command = [XLFS, "status", site.mnt, "--watch", "--interval", "50ms"]
    lab.spawn(*command, "--json", log=output)

    def states():
        return [json.loads(line)["state"] for line in output.read_text().split("\n")[:-1]]

    assert wait_until(states, "the first document")[0] == "ok"
    site.kill(leave_mount=True)
    wait_until(lambda: states()[-1] == "unreachable", "the outage")
    site.start()
    wait_until(lambda: states()[-1] == "ok", "the return")
    assert run("sh", "-c", '"$@" | grep -m2 -c State:', "-", *command).stdout == "2\n"


def test_a_report_has_blanks_for_all_that_was_not_measured(site):
    wait_until(lambda: report(site)[0]["scan"], "the scan of a new site")
    figures, document = report(site)
    assert (figures["peers"], figures["single_copy"]) == ([], None)
    assert [limit["keys"] for limit in figures["scan"]["keys_within"]] == [None] * 3
    assert "This site has no peer" in document
    assert "NOT MEASURED: the scan met no key" in document
    assert "Steady-state" not in document
    assert "no peer" in check(site, "--max-rpo", "1h")[1]


def test_a_report_keeps_an_outage_apart_from_the_steady_state(lab):
    a, b = lab.site("a", options=["scanner_speed=fastest"]).start(), lab.site("b").start()
    a.add_peer(b)
    figures, document = report(a)
    assert figures["peers"][0]["steady_state"] is None
    assert "NOT MEASURED: no such change" in document
    s3 = a.s3()
    a.bucket()

    def put(count):
        for number in range(count):
            s3.put_object(Bucket="bucket", Key=f"k{number}", Body=os.urandom(1000))

    def peer():
        return report(a)[0]["peers"][0]

    wait_until(lambda: put(1) or a.sync(peers=True) or peer()["steady_state"], "a steady state")
    steady = peer()["steady_state"]["samples"]
    put(10)
    a.sync(peers=True)
    assert peer()["steady_state"]["samples"] == steady + 10

    a.xlfs("peer", "set", a.mnt, "b", "--bandwidth", "10KB")
    b.stop()
    put(20)
    wait_until(lambda: peer()["now"]["rpo_seconds"] > 1, "the RPO to grow")
    figures, document = report(a, "--rpo", "1s")
    single = figures["single_copy"]
    assert (single["changes"], single["bytes"]) == (20, 20_000) and single["seconds"] > 1
    assert "**offline**" in document and "**over the objective**" in document
    assert "NOT MEASURED: it did not answer" in document

    b.start().xlfs("role", b.mnt, "passive")
    a.sync(peers=True)
    wait_until(lambda: peer()["drain"]["basis"] == "catch-up", "the end of the catch-up")
    wait_until(lambda: (report(a)[0]["scan"] or {}).get("keys", 0) >= 20, "a scan")
    figures, document = report(a, "--rpo", "1h")
    [link], writes, scan = figures["peers"], figures["writes"], figures["scan"]
    assert link["steady_state"]["samples"] == steady + 10
    assert link["degraded"]["max_lag_seconds"] > 1 and link["degraded"]["outages"] == 1
    assert (link["drain"]["changes"], link["drain"]["bytes"]) == (20, 20_000)
    rate = writes["bytes"] / figures["measured_seconds"]
    at_risk = rate * link["steady_state"]["p99_lag_seconds"]
    assert link["steady_state"]["at_risk"]["bytes"] == pytest.approx(at_risk)
    fitting = scan["keys"] * (3600 - scan["pause_seconds"]) / scan["seconds"]
    assert scan["keys_within"] == [{"rpo_seconds": 3600, "keys": pytest.approx(fitting, abs=1)}]
    assert (link["role"], figures["single_copy"]["seconds"]) == ("passive", 0)
    assert figures["rto"]["dns_failover_seconds"] is None
    assert re.search(r"FILL IN: DNS.*FILL IN: the system outside xlfs", document, re.DOTALL)

    assert report(b)[0]["rto"]["promotion_seconds"] is None
    b.xlfs("role", b.mnt, "active")
    assert report(b)[0]["rto"]["promotion_seconds"] > 0
    assert "**both take writes**" in report(a)[1]


def test_names_stay_text_in_the_report_and_the_metrics(lab):
    a, b = lab.site("a").start(), lab.site("b").start()
    name = '<b>"x"|*y*\\'
    a.xlfs("peer", "add", a.mnt, name, b.url)
    html = run(tool("lowdown"), "--out-no-smarty", input=report(a)[1]).stdout
    assert re.search(
        r"<td>&(lt|#60);b&(gt|#62);(&quot;|&#34;|\")x.{1,6}\|\*y\*(\\|&#92;)</td>", html
    )
    samples = samples_in(Scraper(a).text(V2 + "cluster"))
    assert {labels["peer"] for _, labels, _ in samples if "peer" in labels} == {name}


def test_a_scrape_a_status_and_a_report_read_no_object(lab):
    a, b = lab.site("a", drives=1, options=["scanner_speed=slowest"]), lab.site("b", drives=1)
    a.start().add_peer(b.start())
    bucket = a.bucket()
    a.sync(peers=True)
    b.stop()
    for number in range(500):
        (bucket / str(number)).write_bytes(b"x")
    a.stop()
    scraper = Scraper(a.start())

    def reads():
        return int(re.search(r"syscr: (\d+)", Path(f"/proc/{a.pids()[-1]}/io").read_text())[1])

    def is_cheap():
        before = reads()
        assert scraper("xlfs_replication_owed_bytes") == 500
        assert a.peer(b)["owed_bytes"] == report(a)[0]["single_copy"]["bytes"] == 500
        return reads() - before < 250

    # The daemon has reading of its own to do after a start.
    wait_until(is_cheap, "a round of questions that reads less than the objects")


def test_check_and_watch_show_a_mount_of_a_url(lab, site):
    mount = RemoteMount(lab, [site.url], options=["bucket=bkt", "fsync=local"]).start()
    assert check(mount, "--max-rpo", "1m")[0] == 0
    watch = [XLFS, "status", mount.mnt, "--watch", "--interval", "50ms"]
    assert run("sh", "-c", '"$@" | grep -m2 -cF "$0"', site.url, *watch).stdout == "2\n"
    assert "mount of a URL" in mount.xlfs("report", mount.mnt, check=False).stderr

    with open(mount.mnt / "file", "wb", buffering=0) as file:
        site.stop()
        file.write(b"unsent")
    wait_until(lambda: check(mount)[0] == 2, "the outage")
    assert "oldest unsent change" in check(mount, "--max-rpo", "1ms")[1]
    site.start()
    wait_until(lambda: check(mount)[0] == 0, "the return")

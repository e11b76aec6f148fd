"""A cut is a state that the programs passed through, and waiting for one holds nothing else up."""

import concurrent.futures
import errno
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

from groups import fsync_path, last_cut, report, running, standby_pair
from harness import random_bytes, run, wait_until, write_synced

MIB = 1 << 20

REWRITER = """
import os, sys
files = [os.open(f"{sys.argv[1]}/{number}", os.O_WRONLY) for number in range(100)]
for round in range(1, 10**9):
    for file in files:
        os.pwrite(file, b"%12d" % round, 0)
"""


def make_strict(site, peer):
    site.xlfs("peer", "set", site.mnt, peer.name, "--mode", "strict")


def test_a_cut_has_a_new_file_whenever_it_lacks_the_one_that_it_was_made_from(lab):
    a, b, _ = standby_pair(lab)
    bucket = a.mnt / "bucket"
    names = {str(number) for number in range(400)}
    for name in names:
        (bucket / name).write_text(name)
    make_strict(a, b)
    a.sync(peers=True)
    other = a.bucket("other")
    cuts = set()
    script = 'cd "$0"; for file in *; do gzip "$file"; done'
    with running(lab, "sh", "-ec", script, bucket) as gzip:
        while gzip.poll() is None:
            write_synced(other / "beat", b"")
            cuts.add(cut := last_cut(b, a))
            assert {name.removesuffix(".gz") for name in os.listdir(cut / "bucket")} == names
    assert gzip.returncode == 0 and len(cuts) > 1


def test_a_timed_cut_has_a_file_that_is_still_being_made(lab):
    a, b, _ = standby_pair(lab)
    bucket = a.mnt / "bucket"
    (bucket / "plain").write_text("text")
    a.sync(peers=True)
    with open(bucket / "packed", "wb", buffering=0) as packed:
        packed.write(b"text")
        (bucket / "plain").unlink()
        wait_until(lambda: "plain" not in os.listdir(last_cut(b, a) / "bucket"), "the next cut")
        assert (last_cut(b, a) / "bucket/packed").read_text() == "text"


@pytest.mark.time_limit(240)
def test_cuts_complete_while_many_open_files_are_written(lab):
    a, b, _ = standby_pair(lab)
    bucket = a.mnt / "bucket"
    for number in range(100):
        (bucket / str(number)).write_bytes(b"%12d" % 0 + random_bytes(MIB - 12, number))
    a.sync(peers=True)
    make_strict(a, b)

    def rounds(directory):
        found = []
        for number in range(100):
            with open(directory / str(number), "rb") as file:
                found.append(int(file.read(12)))
        return found

    with running(lab, sys.executable, "-c", REWRITER, bucket):
        reached = wait_until(lambda: rounds(bucket)[-1], "the first round")
        # Not one of the hundred: the kernel would hold up the writer for as long as the call.
        (bucket / "other").write_text("")
        run("sync", bucket / "other", timeout=60)
        shown = rounds(last_cut(b, a) / "bucket")
    assert shown == sorted(shown, reverse=True) and shown[0] - shown[-1] <= 1
    assert shown[-1] >= reached


def test_a_cut_that_is_in_use_outlasts_later_ones(lab):
    a, b, _ = standby_pair(lab)
    with open(a.mnt / "bucket/table", "wb", buffering=0) as table:

        def commit(text):
            os.pwrite(table.fileno(), text, 0)
            a.sync(peers=True)

        commit(b"first")
        cut = last_cut(b, a)
        # It reads the link's path again and again, as cp does.
        script = 'read -r x <"$1"; echo $x; read -r _ <"$2"; read -r x <"$1"; echo $x'
        os.mkfifo(gate := lab.directory / "gate")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            copy = pool.submit(run, "sh", "-c", script, "-", b.mnt / ".at/a/bucket/table", gate)
            with open(gate, "w") as waiting:
                for text in (b"later", b"final"):
                    commit(text)
                wait_until(lambda: len(a.versions(table.name)) == 1, "the checkpoints to go")
                a.sync(peers=True)
                waiting.write("\n")
        assert copy.result().stdout == "first\nfirst\n"
        assert (cut / "bucket/table").read_text() == "first"
        assert (last_cut(b, a) / "bucket/table").read_text() == "final"


@pytest.mark.parametrize("mode", ["sync", "strict"])
def test_two_sites_can_fsync_the_same_directory(pair, mode):
    a, b = pair
    a.bucket()
    a.sync(peers=True)
    for site, peer in ((a, b), (b, a)):
        site.xlfs("peer", "set", site.mnt, peer.name, "--mode", mode)
    script = 'cd "$1"; for n in $(seq 30); do echo >"$2$n"; sync .; done'
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for done in [
            pool.submit(run, "sh", "-ec", script, "-", site.mnt / "bucket", site.name, timeout=100)
            for site in pair
        ]:
            done.result()
    for site in pair:
        wait_until(lambda site=site: len(os.listdir(site.mnt / "bucket")) == 60, "all files")


def is_in_fsync(thread):
    return (
        "fuse" in (waiting := Path(f"/proc/self/task/{thread.native_id}/wchan").read_text())
        or "request_wait" in waiting
    )


def test_waiting_fsyncs_hold_no_thread_and_ride_out_a_restart_of_the_peer(lab):
    a, b, _ = standby_pair(lab)
    make_strict(a, b)
    files = [a.mnt / "bucket" / str(number) for number in range(100)]
    b.stop()
    descriptors = [os.open(file, os.O_CREAT | os.O_WRONLY) for file in files]
    synced = []
    threads = [
        threading.Thread(target=lambda fd=fd: synced.append(os.fsync(fd))) for fd in descriptors
    ]
    for thread in threads:
        thread.start()
    wait_until(lambda: all(map(is_in_fsync, threads)), "all to wait")
    assert len(run("ls", a.mnt / "bucket").stdout.split()) == 100

    def has_been_away_for_5_s():
        return report(a, "report")["peers"][0]["degraded"]["longest_outage_seconds"] > 5

    wait_until(has_been_away_for_5_s, interval=0.5)
    assert all(thread.is_alive() for thread in threads)
    b.start()
    for thread, descriptor in zip(threads, descriptors, strict=True):
        thread.join()
        os.close(descriptor)
    assert len(synced) == len(os.listdir(last_cut(b, a) / "bucket")) == 100


def test_the_wait_for_an_absent_strict_peer_can_be_set(lab):
    a, b, _ = standby_pair(lab, "outage_wait=1s")
    make_strict(a, b)
    b.stop()
    (a.mnt / "bucket/file").write_text("")
    with pytest.raises(OSError) as refused:
        fsync_path(a.mnt / "bucket/file")
    assert refused.value.errno == errno.EIO


def test_a_site_stops_while_an_fsync_waits(lab):
    a, b, _ = standby_pair(lab)
    make_strict(a, b)
    b.stop()
    with running(lab, "sh", "-c", 'echo >"$0/file"; exec sync "$0"', a.mnt / "bucket") as waiter:
        wait_until(lambda: a.peer(b)["owed_count"], "the cut")
        a.process.send_signal(signal.SIGTERM)
        assert a.wait() == 0
        assert waiter.wait() != 0

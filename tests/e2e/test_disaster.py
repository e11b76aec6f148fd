"""What a survivor holds, and knows, after the other site is gone for good."""

import itertools
import json
import os
import random
import shutil
import signal
import threading
import time
from datetime import UTC, datetime

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from harness import Postgres, random_bytes, run, wait_until, write_synced

MIB = 1 << 20


def versions(site):
    """Of files: directories have one version, which changes in place."""
    pages = site.s3().get_paginator("list_object_versions").paginate(Bucket="bkt")
    entries = [
        one for page in pages for one in page.get("Versions", []) + page.get("DeleteMarkers", [])
    ]
    return {(one["Key"], one["VersionId"]) for one in entries if not one["Key"].endswith("/")}


def owed(site, *flags):
    report = json.loads(site.xlfs("owed", site.address, *flags, "--json").stdout)
    files = [one for one in report["changes"] if one["key"] and not one["key"].endswith("/")]
    return report["peers"], {(one["key"], one["version_id"]) for one in files}


def test_the_survivor_of_a_double_failure_names_exactly_what_it_lacks(lab, pair):
    a, b = pair
    bucket, s3 = a.bucket("bkt"), a.s3()
    (bucket / "before").write_text("both have this")
    a.sync(peers=True)
    b.kill()

    for number in range(60):
        s3.put_object(Bucket="bkt", Key=f"s3/{number}", Body=random_bytes(20_000, number))
        (bucket / f"file-{number}").write_bytes(random_bytes(20_000, number))
    (bucket / "large").write_bytes(random_bytes(3 * MIB))
    (bucket / "before").unlink()
    a.sync()
    # A cut that falls within a write leaves a checkpoint, which may be dropped at any time.
    older = [
        one for one in s3.list_object_versions(Bucket="bkt")["Versions"] if not one["IsLatest"]
    ]
    checkpoints = {(one["Key"], one["VersionId"]) for one in older if one["Key"] != "before"}
    written = versions(a) - checkpoints
    assert len(written) == 123
    assert len(owed(a)[1] - checkpoints) == len(written) - 1
    assert a.peer(b)["rpo_seconds"] > 0
    a.xlfs("peer", "set", a.address, "b", "--bandwidth", "200KiB")

    returned = datetime.now(UTC)
    b.start()
    wait_until(lambda: len(versions(b)) > 3, "the drain to begin")
    a.kill()
    b.kill()
    b.start()
    lacking = written - versions(b)
    (source,), listed = owed(b, "--inbound")
    assert len(lacking) > 20
    assert listed - checkpoints == lacking
    assert datetime.fromisoformat(source["complete_until"]) >= returned

    # A new site takes the place of the lost one, and gets what that had sent.
    b.xlfs("peer", "remove", b.address, "a", "--yes")
    rebuilt = lab.site("rebuilt").start()
    b.add_peer(rebuilt)
    b.sync(peers=True)
    assert versions(rebuilt) - checkpoints == written - lacking
    assert owed(b, "--inbound")[1] - checkpoints == lacking


@pytest.mark.time_limit(300)
def test_a_database_under_load_opens_at_the_watermark(lab):
    a, b = (lab.site(name, drives=1, options=Postgres.MOUNT_OPTIONS).start() for name in "ab")
    a.add_peer(b)
    database = Postgres(lab, a.bucket("bkt") / "data")
    database.create()
    server = database.start()
    database.run("pgbench", "--initialize", "--scale=1")
    a.sync(peers=True)

    load = database.spawn("pgbench", "--client=3", "--time=250", "--rate=200", "--no-vacuum")
    wait_until(lambda: database.pgbench_books()[0] >= 100, "the load to begin")
    loaded = datetime.now(UTC)

    def watermark_passes():
        database.run("psql", "-Xc", "CHECKPOINT")
        return datetime.fromisoformat(a.peer(b)["watermark"]) > loaded

    wait_until(watermark_passes, "a cut made under load to arrive", timeout=120)
    # The peer's live files then trail one another by seconds.
    a.xlfs("peer", "set", a.address, "b", "--bandwidth", "20KiB")
    database.query("CHECKPOINT")
    wait_until(lambda: a.peer(b)["rpo_seconds"] > 4, "the peer to fall behind", timeout=60)
    assert load.poll() is None
    a.kill()
    server.send_signal(signal.SIGQUIT)
    for process in (server, load):
        process.wait(timeout=60)

    def check(data):
        (data / "postmaster.pid").unlink()
        for lock in database.sockets.glob(".s.PGSQL*"):
            lock.unlink()
        survivor = Postgres(lab, data)
        server = survivor.start()
        count, balanced = survivor.pgbench_books()
        survivor.run("pg_amcheck", "--install-missing", "--heapallindexed")
        server.send_signal(signal.SIGINT)
        assert server.wait(timeout=120) == 0
        survivor.run("pg_checksums", "--check", "-D", data)
        assert count >= 100 and balanced
        return count

    run("cp", "-a", b.mnt / ".at/a/bkt/data", lab.directory / "copy")
    b.xlfs("restore", b.mnt / "bkt", "--at", "a", "--yes")
    assert check(lab.directory / "copy") == check(b.mnt / "bkt/data")


@pytest.mark.time_limit(300)
def test_a_strict_peer_has_every_acknowledged_write_whenever_the_source_dies(lab):
    a, b = (lab.site(name, drives=1).start() for name in "ab")
    a.add_peer(b, "--mode", "strict")
    bucket = a.bucket("bkt")
    a.sync(peers=True)
    seeded, numbers = random.Random(5), itertools.count()
    acknowledged = {}

    def put_objects():
        s3 = a.s3()
        for number in numbers:
            data = random_bytes(2 * MIB if number % 7 == 0 else 1000, number)
            s3.put_object(Bucket="bkt", Key=f"object-{number}", Body=data)
            acknowledged[f"object-{number}"] = data

    def write_files():
        for number in numbers:
            write_synced(bucket / f"file-{number}", data := random_bytes(5000, number))
            acknowledged[f"file-{number}"] = data

    def append_to_a_log():
        name, data = f"log-{next(numbers)}", b""
        with open(bucket / name, "wb", buffering=0) as log:
            for number in numbers:
                log.write(line := b"%d\n" % number)
                os.fsync(log.fileno())
                acknowledged[name] = data = data + line

    def until_the_source_dies(write):
        try:
            write()
        except (OSError, BotoCoreError, ClientError):
            pass

    for _ in range(6):
        writers = [put_objects, put_objects, write_files, write_files, append_to_a_log]
        threads = [threading.Thread(target=until_the_source_dies, args=[one]) for one in writers]
        enough = len(acknowledged) + seeded.randrange(10, 40)
        for thread in threads:
            thread.start()
        wait_until(lambda enough=enough: len(acknowledged) >= enough, "writes to be confirmed")
        # Not a wait: it moves the kill to a random moment within a write.
        time.sleep(seeded.random() / 50)
        a.kill(leave_mount=True)
        for thread in threads:
            thread.join()
        for name, data in acknowledged.items():
            assert (b.mnt / "bkt" / name).read_bytes().startswith(data)
            if not name.startswith("object"):
                assert (b.mnt / ".at/a/bkt" / name).read_bytes().startswith(data)
        a.start()
    assert {name.split("-")[0] for name in acknowledged} == {"object", "file", "log"}


def test_survivors_converge_on_what_either_of_them_got(lab):
    a, b, c = sites = [lab.site(name, drives=1, mount=False).start() for name in "abc"]
    a.add_peer(b)
    a.add_peer(c)
    s3 = a.s3()
    s3.create_bucket(Bucket="bkt")
    a.sync(peers=True)
    c.stop()
    s3.put_object(Bucket="bkt", Key="only-b-got", Body=random_bytes(2 * MIB))
    wait_until(lambda: a.peer(b)["caught_up"])
    b.stop()
    a.xlfs("peer", "set", a.address, "c", "--bandwidth", "2KiB")
    s3.put_object(Bucket="bkt", Key="only-c-got", Body=b"x")
    c.start()
    wait_until(lambda: len(versions(c)) == 1)
    written = versions(a)
    a.kill()

    b.start()
    assert len(versions(b)) == 1 and versions(b) != versions(c)
    b.xlfs("peer", "remove", b.address, "a", "--yes")
    wait_until(lambda: versions(b) == versions(c) == written, "the survivors to converge")
    for site in sites[1:]:
        assert owed(site, "--inbound")[1] == set()


def test_without_its_change_log_a_site_still_brings_its_peer_up_to_date(pair):
    a, b = pair
    bucket, s3 = a.bucket("bkt"), a.s3()
    purged = s3.put_object(Bucket="bkt", Key="purged", Body=b"x")["VersionId"]
    a.sync(peers=True)
    b.stop()
    for number in range(30):
        (bucket / f"file-{number}").write_bytes(random_bytes(1000, number))
    s3.delete_object(Bucket="bkt", Key="purged", VersionId=purged)
    s3.put_bucket_tagging(Bucket="bkt", Tagging={"TagSet": [{"Key": "k", "Value": "v"}]})
    a.stop()
    for drive in a.drives:
        (log,) = drive.glob(".xlfs.sys/**/changes")
        assert any(log.iterdir())
        shutil.rmtree(log)

    a.start()
    assert not a.peer(b)["caught_up"]
    assert len(owed(a)[1]) == 31
    b.start()
    a.sync(peers=True)
    assert versions(b) == versions(a) and len(versions(a)) == 30
    assert b.s3().get_bucket_tagging(Bucket="bkt")["TagSet"] == [{"Key": "k", "Value": "v"}]
    assert "does not reach back" in a.log.read_text()

"""Replication between xlfs sites."""

import json
import os

from harness import random_bytes, wait_until

MIB = 1 << 20


def test_only_what_changed_is_sent(pair):
    a, b = pair
    data = bytearray(random_bytes(80 * MIB))
    old, new = a.bucket() / "old", a.mnt / "bucket/new"
    old.write_bytes(data)
    a.sync(peers=True)

    def bytes_sent_for(change):
        before = a.peer(b)["sent_bytes"]
        change()
        a.sync(peers=True)
        return a.peer(b)["sent_bytes"] - before

    def change_one_byte():
        data[20 * MIB] ^= 1
        with open(old, "r+b") as file:
            os.pwrite(file.fileno(), data[20 * MIB : 20 * MIB + 1], 20 * MIB)

    assert bytes_sent_for(change_one_byte) < 17 * MIB
    assert bytes_sent_for(lambda: old.rename(new)) < MIB
    assert (b.mnt / "bucket/new").read_bytes() == data
    assert bytes_sent_for(lambda: os.truncate(new, 1024 * MIB)) < 17 * MIB
    assert (b.mnt / "bucket/new").stat().st_size == 1024 * MIB


def test_a_backlog_survives_kill_9_on_both_sides(pair):
    a, b = pair
    s3 = a.s3()
    s3.create_bucket(Bucket="bkt")
    doomed = s3.put_object(Bucket="bkt", Key="doomed", Body=b"x")["VersionId"]
    a.sync(peers=True)
    # A clean stop saves the cursor. Otherwise the kill below may have "doomed" counted again.
    a.restart()
    s3 = a.s3()
    b.kill()
    s3.delete_object(Bucket="bkt", Key="doomed", VersionId=doomed)
    s3.put_object(Bucket="bkt", Key="large", Body=random_bytes(3 * MIB))
    assert s3.head_object(Bucket="bkt", Key="large")["ReplicationStatus"] == "PENDING"
    assert a.xlfs("sync", a.address, "--peers", "--timeout", "1s", check=False).returncode == 1
    a.kill()
    a.start()
    assert (a.peer(b)["caught_up"], a.peer(b)["owed_bytes"]) == (False, 3 * MIB)

    b.start()
    a.sync(peers=True)
    got = b.s3().get_object(Bucket="bkt", Key="large")
    assert (got["Body"].read(), got["ReplicationStatus"]) == (random_bytes(3 * MIB), "REPLICA")
    assert [v["Key"] for v in b.s3().list_object_versions(Bucket="bkt")["Versions"]] == ["large"]
    assert a.s3().head_object(Bucket="bkt", Key="large")["ReplicationStatus"] == "COMPLETED"


def test_mc_joins_three_sites_and_existing_data_follows(lab):
    a, b, c = (lab.site(name, drives=1, mount=False).start() for name in "abc")
    lab.mc("mb", "a/bkt")
    a.s3().put_object(Bucket="bkt", Key="old", Body=b"before the join")
    lab.mc("admin", "replicate", "add", "a", "b")
    lab.mc("admin", "replicate", "add", "a", "b", "c")
    info = json.loads(lab.mc("admin", "replicate", "info", "--json", "b").stdout)
    assert sorted(site["name"] for site in info["sites"]) == ["a", "b", "c"]
    a.sync(peers=True)
    assert lab.mc("cat", "c/bkt/old").stdout == "before the join"
    c.s3().put_object(Bucket="bkt", Key="new", Body=b"from c")
    c.sync(peers=True)
    assert [lab.mc("cat", f"{name}/bkt/new").stdout for name in "ab"] == ["from c"] * 2
    assert lab.mc("version", "suspend", "b/bkt", check=False).returncode != 0


def test_a_site_without_a_listener_still_sends(pair):
    a, b = pair
    a.listen = False
    a.restart()
    (a.bucket() / "file").write_bytes(b"sent")
    a.sync(peers=True)
    assert (b.mnt / "bucket/file").read_bytes() == b"sent"
    wait_until(lambda: not b.peer(a)["online"], "b to see that a does not listen")

"""The operator's commands, in the order of the runbooks that use them."""

import errno
import json
import os
import shutil

import pytest
from botocore.exceptions import ClientError

from harness import assert_same_tree, random_bytes, wait_until


def ask(site, *command, flags=()):
    """By URL, so that the signed routes are tested too."""
    return json.loads(site.xlfs(*command, site.url, *flags, "--json").stdout)


def verify(site, peer, *flags):
    result = site.xlfs("peer", "verify", site.url, peer.name, "--json", *flags, check=False)
    report = json.loads(result.stdout or pytest.fail(result.stderr))
    assert result.returncode == (1 if report["differences"] else 0)
    assert report["versions_checked"] > 0
    return {(finding["kind"], finding["key"]) for finding in report["findings"]}


def settle(*sites):
    for site in sites:
        site.sync(peers=True)


def written(listing):
    changes = listing["changes"]
    return {c["key"] for c in changes if c["kind"] == "write" and not c["key"].endswith("/")}


def test_an_outage_is_shown_listed_and_drained(pair):
    a, b = pair
    bucket = a.bucket()
    (bucket / "before").write_text("sent")
    settle(a)
    (link,) = a.status()["peers"]
    assert (link["mode"], link["rpo_seconds"]) == ("async", 0) and link["watermark"]
    assert ask(a, "owed")["changes"] == []

    b.stop()
    (bucket / "during\n\x1b[2J").write_text("owed")
    a.sync()
    status = a.status()
    assert status["state"] != "ok" and status["peers"][0]["rpo_seconds"] > 0
    assert written(ask(a, "owed")) == {"during\n\x1b[2J"}
    assert r"bucket/during\x0a\x1b[2J  4 B" in a.xlfs("owed", a.mnt).stdout
    assert "cannot compare" in a.xlfs("peer", "verify", a.mnt, "b", check=False).stderr
    assert "--yes" in a.xlfs("peer", "remove", a.mnt, "b", check=False).stderr
    assert "it has b" in a.xlfs("peer", "resync", a.mnt, "typo", check=False).stderr

    b.skew_clock(60).start()
    settle(a)
    wait_until(lambda: any("ahead" in line for line in a.status()["warnings"]), "a warning of skew")
    assert ask(a, "owed")["changes"] == []
    assert verify(a, b, "--deep") == set()

    a.xlfs("peer", "set", a.url, "b", "--mode", "strict", "--bandwidth", "1.5MiB")
    for bad in ("-5", "fast", "1.5.2M", "nan", "10 Mbit", "0.1", ""):
        assert a.xlfs("peer", "set", a.url, "b", "--bandwidth", bad, check=False).returncode == 2
    (link,) = a.restart().status()["peers"]
    assert (link["mode"], link["bandwidth_bytes_per_s"]) == ("strict", 1536 << 10)
    assert "strict" in a.xlfs("status", a.mnt).stdout
    assert b.status()["peers"][0]["mode"] == "async"


def test_verify_finds_what_a_peer_lost_and_resync_mends_it(pair):
    a, b = pair
    bucket = a.bucket()
    (bucket / "dir").mkdir()
    for name in ("dir/kept", "lost"):
        (bucket / name).write_text(name)
    os.setxattr(bucket / "dir/kept", "user.note", b"x")
    (bucket / "link").hardlink_to(bucket / "dir/kept")
    (bucket / "rotten").write_bytes(random_bytes(2 << 20))
    settle(a)
    a.restart()
    b.stop()
    for drive in b.drives:
        shutil.rmtree(drive / "bucket/lost")
        for shard in drive.glob("bucket/rotten/*/part.1"):
            shard.write_bytes(bytes(shard.stat().st_size))
    settle(b.start(), a)

    assert verify(a, b) == verify(b, a) == {("differs", "lost")}
    assert verify(a, b, "--deep") == {("differs", "lost"), ("differs", "rotten")}
    a.xlfs("peer", "resync", a.mnt, "b")
    settle(a)
    assert a.status()["peers"][0]["resync"]["state"] == "completed"
    assert verify(a, b) == set()


@pytest.mark.time_limit(300)
def test_verify_against_minio(lab, site):
    minio = lab.minio().start()
    bucket, s3 = site.bucket(), site.s3()
    site.add_peer(minio)
    (bucket / "dir").mkdir()
    (bucket / "gone").mkdir()
    for name in ("dir/a b+c%", "deleted", "lost"):
        (bucket / name).write_text(name)
    s3.put_object(Bucket="bucket", Key="tagged", Body=b"", Tagging="k=v&a=b", ContentType="a/b")
    settle(site)
    (bucket / "deleted").unlink()
    (bucket / "gone").rmdir()
    settle(site)
    assert verify(site, minio, "--deep") == set()

    for drive in minio.drives:
        shutil.rmtree(drive / "bucket/lost")
    wait_until(lambda: verify(site, minio) == {("differs", "lost")})


def test_conflicts_are_listed_and_settled_on_every_site(pair):
    a, b = pair
    a.bucket()
    names = ["keep-a", "keep-b", "undelete", "delete", "both-deleted", "in-turn"]
    for name in names:
        (a.mnt / "bucket" / name).write_text("start")
    settle(a)

    b.stop()
    for name in ("keep-a", "keep-b", "undelete", "in-turn"):
        (a.mnt / "bucket" / name).write_text("a")
    for name in ("delete", "both-deleted"):
        (a.mnt / "bucket" / name).unlink()
    a.stop()
    b.start()
    for name in ("keep-a", "keep-b", "delete"):
        (b.mnt / "bucket" / name).write_text("b")
    for name in ("undelete", "both-deleted"):
        (b.mnt / "bucket" / name).unlink()
    settle(a.start(), b)
    with open(b.mnt / "bucket/in-turn", "ab", buffering=0) as file:
        for _ in range(3):
            file.write(b"b")
            settle(b)
    settle(b)

    def listed(site):
        return {entry["key"]: entry for entry in ask(site, "conflicts")["conflicts"]}

    a.kill()
    conflicts = listed(a.start())
    assert set(conflicts) == set(listed(b)) == set(names[:4])
    assert any("4 conflicts" in line for line in a.status()["warnings"])
    assert f"{a.mnt}/bucket/keep-a\n" in a.xlfs("conflicts", a.mnt).stdout
    for name, conflict in conflicts.items():
        (loser,) = conflict["losers"]
        assert (conflict["current"]["site"], loser["site"]) == ("b", "a")
        choice = conflict["current"] if name == "keep-b" else loser
        a.xlfs("restore", conflict["path"], choice["version_id"])
    settle(a)

    for site in pair:
        assert listed(site) == {}
        files = {path.name: path.read_text() for path in (site.mnt / "bucket").iterdir()}
        assert files == {"keep-a": "a", "keep-b": "b", "undelete": "a", "in-turn": "abbb"}
    assert verify(a, b) == set()


@pytest.mark.time_limit(300)
def test_a_passive_site_is_promoted_and_the_lost_one_rebuilt(lab, pair):
    a, b = pair
    b.xlfs("role", b.mnt, "passive")
    assert b.restart().status()["role"] == "passive"
    (a.bucket() / "whole").write_text("one")
    settle(a)
    bucket = b.mnt / "bucket"
    assert (bucket / "whole").read_text() == "one"
    for change in ((bucket / "new").touch, (bucket / "whole").unlink, (b.mnt / "new").mkdir):
        with pytest.raises(OSError) as caught:
            change()
        assert caught.value.errno == errno.EROFS
    with pytest.raises(ClientError, match="passive"):
        b.s3().put_object(Bucket="bucket", Key="new", Body=b"")

    # The limit keeps the large file on its way for minutes.
    a.xlfs("peer", "set", a.mnt, "b", "--bandwidth", "100KiB")
    a.s3().put_object(Bucket="bucket", Key="large", Body=random_bytes(32 << 20))
    wait_until(lambda: written(ask(b, "owed", flags=["--inbound"])) == {"large"})
    assert verify(a, b) == verify(b, a) == {("owed", "large")}
    a.kill()

    report = b.xlfs("role", b.mnt, "active").stdout
    assert "a owes this site 1 change (32" in report
    assert f"xlfs restore {b.mnt} --at a" in report
    b.xlfs("restore", b.mnt, "--at", "a", "--yes")
    (bucket / "after").write_text("promoted")

    assert "a could not be told" in b.xlfs("peer", "remove", b.mnt, "a", "--yes").stdout
    inbound = ask(b.restart(), "owed", flags=["--inbound"])
    assert written(inbound) == {"large"} and inbound["peers"][0]["removed"]
    fresh = lab.site("fresh").start()
    fresh.xlfs("role", fresh.mnt, "passive")
    b.xlfs("peer", "add", b.mnt, "fresh", fresh.url, "--own-name", "b", "--mode", "sync")
    settle(b)
    assert b.status()["peers"][0]["mode"] == "sync"
    assert verify(b, fresh, "--deep") == set()
    assert_same_tree(bucket, fresh.mnt / "bucket")
    b.xlfs("peer", "forget", b.mnt, "a", "--yes")
    assert [peer["name"] for peer in ask(b, "owed", flags=["--inbound"])["peers"]] == ["fresh"]

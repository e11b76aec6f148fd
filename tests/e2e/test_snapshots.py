"""Snapshots: taking, locking, replicating, comparing and restoring them."""

import json
import os
import shutil

import pytest
from botocore.exceptions import ClientError

from groups import report, standby_pair
from harness import XLFS, assert_same_tree, random_bytes, run, snapshot, wait_until
from iceberg_clients import tables
from identities import outcome
from strangers import OTHER, OWNER, as_user, can_read


def take(site, name, *flags):
    site.xlfs("snapshot", "create", site.address, name, *flags)
    return site.mnt / ".at/snapshots" / name


def listed(site):
    """By name."""
    return {one["name"]: one for one in report(site, "snapshot", "list")["snapshots"]}


def delete(site, name, **options):
    return site.xlfs("snapshot", "delete", site.address, name, "--yes", **options)


def purge(site, *flags):
    command = ("purge", site.mnt, "--older-than", "0", "--yes", "--json", *flags)
    return json.loads(site.xlfs(*command).stdout)


def diff(site, path, *flags):
    changes = json.loads(site.xlfs("diff", path, *flags, "--json").stdout)["changes"]
    return {(one["change"], one["path"], one["old_path"]) for one in changes}


def test_a_snapshot_has_open_files_and_s3_writes_and_never_changes(site):
    bucket = site.bucket()
    (bucket / "closed").write_text("closed")
    site.s3().create_bucket(Bucket="other")
    site.s3().put_object(Bucket="other", Key="put", Body=b"put")
    with open(bucket / "open", "wb", buffering=0) as file:
        file.write(b"so far")
        past = take(site, "monday")
        file.write(b", and more")
    assert site.s3().get_bucket_versioning(Bucket="bucket")["Status"] == "Enabled"
    assert (past / "bucket/open").read_text() == "so far"
    then = snapshot(past)
    assert set(then) == {"bucket", "bucket/closed", "bucket/open", "other", "other/put"}

    (bucket / "closed").unlink()
    shutil.rmtree(site.mnt / "other")
    assert purge(site)["versions_in_snapshots"] == 3
    site.restart()
    assert os.listdir(site.mnt) == ["bucket"]
    assert [one["Name"] for one in site.s3().list_buckets()["Buckets"]] == ["bucket"]
    assert os.listdir(past.parent) == ["monday"]
    assert snapshot(past) == then
    with pytest.raises(OSError, match="Read-only"):
        (past / "bucket/closed").write_text("changed")

    site.xlfs("restore", site.mnt, "--at", "monday", "--yes")
    assert snapshot(site.mnt) == then


def test_deleting_a_snapshot_frees_what_the_list_says(site):
    bucket = site.bucket()
    (bucket / "shared").write_bytes(random_bytes(1 << 20))
    (bucket / "own").write_bytes(random_bytes(3 << 20))
    take(site, "one")
    (bucket / "own").write_bytes(b"small")
    take(site, "two")
    (bucket / "shared").unlink()
    assert {name: one["unique_bytes"] for name, one in listed(site).items()} == {
        "one": 3 << 20,
        "two": 0,
    }
    assert purge(site)["bytes_removed"] == 0
    delete(site, "one")
    assert not (site.mnt / ".at/snapshots/one").exists()
    planned = purge(site, "--dry-run")
    assert {one["path"] for one in planned["versions"]} == {"bucket/own"}
    assert planned["bytes_removed"] == purge(site)["bytes_removed"] == 3 << 20
    assert listed(site)["two"]["unique_bytes"] == 1 << 20


def test_bad_requests_are_refused_with_their_cause(site):
    take(site, "taken")
    for words, cause in (
        (("create", site.mnt, "taken"), "already"),
        (("create", site.mnt, "../up"), "not a valid name"),
        (("create", site.mnt, "x", "--lock", "soon"), "soon"),
        (("delete", site.mnt, "absent", "--yes"), "no snapshot"),
        (("delete", site.mnt, "taken"), "--yes"),
    ):
        result = site.xlfs("snapshot", *words, check=False)
        assert result.returncode != 0 and cause in result.stderr, result.stderr
    assert list(listed(site)) == ["taken"]
    site.stop()
    assert "at most 1000" in site.refusal("snapshots=1y/1h")
    assert "24h/1h" in site.refusal("snapshots=hourly")


def test_a_lock_holds_against_commands_s3_and_lifecycle(lab):
    site = lab.site(options=["scanner_speed=fastest"]).start()
    s3 = site.s3()
    (site.bucket() / "ledger").write_text("paid")
    past = take(site, "audit", "--lock", "1d")
    (site.mnt / "bucket/ledger").write_text("forged")
    site.sync()
    (site.mnt / "bucket/ledger").write_text("forged again")
    site.sync()

    assert "locked until" in delete(site, "audit", check=False).stderr
    assert site.xlfs("snapshot", "lock", site.mnt, "audit", "1s", check=False).returncode == 1
    held = site.versions(site.mnt / "bucket/ledger")[-1]["version_id"]
    with pytest.raises(ClientError, match="snapshot audit"):
        s3.delete_object(
            Bucket="bucket", Key="ledger", VersionId=held, BypassGovernanceRetention=True
        )
    lab.mc("version", "suspend", "a/bucket", check=False)
    lab.mc("pipe", "a/bucket/ledger", input="the null version", check=False)
    lab.mc("version", "enable", "a/bucket")
    lab.mc("ilm", "rule", "add", "--noncurrent-expire-days", "1", "a/bucket")
    site.stop()
    site.skew_clock(5 * 86400).start()
    wait_until(lambda: len(site.versions(site.mnt / "bucket/ledger")) == 2, "the rule to act")
    lab.mc("rb", "--force", "a/bucket", check=False)
    assert (past / "bucket/ledger").read_text() == "paid"
    delete(site, "audit")


def test_the_schedule_takes_and_thins_and_history_keeps_only_what_they_show(lab):
    site = lab.site(options=["history=1s", "scanner_speed=fastest", "snapshots=2s/1s,1y/1y"])
    note = site.start().bucket() / "note"
    note.write_text("kept")
    take(site, "by-hand")
    wait_until(lambda: len(listed(site)) >= 3, "two scheduled snapshots")
    first, second = [name for name, one in listed(site).items() if one["scheduled"]][:2]
    for text in ("passing", "last"):
        note.write_text(text)
        site.sync()
    wait_until(lambda: second not in listed(site), "thinning")
    assert {first, "by-hand"} <= set(listed(site))
    wait_until(lambda: len(site.versions(note)) == 2, "expiry")
    assert (site.mnt / ".at/snapshots/by-hand/bucket/note").read_text() == "kept"
    assert not site.status()["snapshots"]["overdue"]

    site.xlfs("role", site.mnt, "passive")
    wait_until(lambda: "a snapshot is overdue" in "".join(site.warnings()), "the warning")


def test_snapshots_reach_a_standby_that_was_away(lab):
    a, b, link = standby_pair(lab)
    link.cut()
    states = {}
    with open(a.mnt / "bucket/log", "wb", buffering=0) as log:
        for name in ("one", "two", "three"):
            log.write(random_bytes(300_000, len(states)))
            (a.mnt / "bucket/note").write_text(name)
            (a.mnt / "bucket").chmod(0o750 + len(states))
            states[name] = snapshot(a.mnt)
            take(a, name, *(["--lock", "1d"] if name == "two" else []))
    (a.mnt / "bucket/note").unlink()
    purge(a)
    link.mend()
    a.sync(peers=True)
    for name, state in states.items():
        assert snapshot(b.mnt / ".at/snapshots" / name) == state
        assert_same_tree(a.mnt / ".at/snapshots" / name, b.mnt / ".at/snapshots" / name, "-HAX")
    assert listed(a)["two"]["peers"] == ["b"]
    assert listed(b)["two"]["locked_until"] >= listed(a)["two"]["locked_until"]
    assert "passive" in b.xlfs("snapshot", "create", b.mnt, check=False).stderr

    delete(a, "one")
    a.sync(peers=True)
    assert list(listed(b)) == ["two", "three"]


def test_a_peer_whose_clock_is_past_the_lock_cannot_end_it(lab):
    a, b, _ = standby_pair(lab)
    (a.mnt / "bucket/ledger").write_text("paid")
    take(a, "audit", "--lock", "2m")
    a.sync(peers=True)
    a.stop()
    a.skew_clock(180).start()
    delete(a, "audit")
    (a.mnt / "bucket/ledger").unlink()
    a.sync(peers=True)
    assert purge(a)["versions_removed"] == 1

    a.sync(peers=True)
    assert purge(a)["delete_markers_removed"] == 1
    a.sync(peers=True)
    (a.mnt / "bucket").rmdir()

    a.sync(peers=True)
    purge(b)
    assert not (b.mnt / "bucket/ledger").exists()
    assert (b.restart().mnt / ".at/snapshots/audit/bucket/ledger").read_text() == "paid"


def test_a_warehouse_that_is_deleted_stays_in_its_snapshot(site):
    tables(site, "warehouse create", "lake")
    site.s3().put_object(Bucket="lake", Key="data", Body=b"rows")
    past = take(site, "before")
    site.s3().delete_object(Bucket="lake", Key="data")
    tables(site, "warehouse delete", "lake", "--yes")
    assert "lake" not in os.listdir(site.mnt)
    assert (past / "lake/data").read_text() == "rows"
    tables(site, "warehouse create", "lake")
    assert "data" not in os.listdir(site.mnt / "lake")


def test_a_bucket_that_only_a_snapshot_keeps_takes_no_rules_and_passes_none_on(site):
    s3 = site.s3()

    def refusal(call, **arguments):
        return outcome(call, **{"Bucket": "kept"} | arguments)

    # MinIO cannot read this condition, so only a setting of xlfs's own holds the policy.
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::kept/*",
        "Condition": {"StringEqualsIfExists": {"aws:Referer": "home"}},
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    cors = {"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}]}
    s3.create_bucket(Bucket="kept")
    s3.create_bucket(Bucket="other")
    s3.put_bucket_policy(Bucket="kept", Policy=policy)
    s3.put_bucket_cors(Bucket="kept", CORSConfiguration=cors)
    take(site, "versioned")
    version = s3.put_object(Bucket="kept", Key="old", Body=b"old")["VersionId"]
    take(site, "before")
    s3.delete_object(Bucket="kept", Key="old")
    s3.delete_bucket(Bucket="kept")

    source = {"Bucket": "kept", "Key": "old", "VersionId": version}
    assert [
        refusal(s3.get_bucket_tagging),
        refusal(s3.put_bucket_policy, Policy=policy),
        refusal(s3.put_bucket_cors, CORSConfiguration=cors),
        refusal(s3.copy_object, Bucket="other", Key="copy", CopySource=source),
    ] == ["NoSuchBucket"] * 4
    s3.create_bucket(Bucket="kept")
    assert refusal(s3.get_bucket_policy) == "NoSuchBucketPolicy"
    assert refusal(s3.get_bucket_cors) == "NoSuchCORSConfiguration"


def test_diff_and_restore_name_what_changed(lab):
    site = lab.site(options=["bucket=files"]).start()
    work = site.mnt / "work"
    (work / "old").mkdir(parents=True)
    for name in ("same", "edited", "moved", "gone", "hidden", "old/inner"):
        (work / name).write_text(name)
    os.link(work / "same", work / "twin")
    past = take(site, "before")
    (work / "edited").write_text("other")
    (work / "moved").rename(work / "arrived")
    (work / "gone").unlink()
    (work / "hidden").chmod(0o600)
    (work / "new\x1b[2J").write_text("new")
    (work / "old").rename(work / "young")
    (site.mnt / "outside").write_text("outside")
    take(site, "after")
    (work / "later").write_text("later")

    expected = {
        ("changed", "work/edited", None),
        ("changed", "work/hidden", None),
        ("renamed", "work/arrived", "work/moved"),
        ("renamed", "work/young/", "work/old/"),
        ("removed", "work/gone", None),
        ("added", "work/new\x1b[2J", None),
    }
    assert diff(site, work, "--from", "before", "--to", "after") == expected
    site.restart()
    assert diff(site, work, "--from", "before") == expected | {("added", "work/later", None)}
    assert "\x1b" not in site.xlfs("diff", work, "--from", "before").stdout

    now = snapshot(work)
    plan = site.xlfs("restore", work, "--at", "before", "--dry-run").stdout
    assert "Would restore work/gone" in plan and "Would delete work/later" in plan
    site.xlfs("restore", work, "--at", "before", "--to", site.mnt / "copy")
    assert_same_tree(past / "work", site.mnt / "copy", "-HAX")
    (site.mnt / "copy/same").write_text("only in the copy")
    assert snapshot(work) == now
    taken = site.xlfs("restore", work, "--at", "after", "--to", site.mnt / "copy", check=False)
    assert taken.returncode == 1


@pytest.mark.root
def test_users_get_their_own_files_back_and_no_others(lab):
    site = lab.site(options=["allow_other", "bucket=files"]).start()
    home = site.mnt / "home"
    run("install", "-d", "-o", OWNER, "-m", "755", home)
    as_user(OWNER, 'umask 077; echo draft >"$1"', home / "letter", check=True)
    past = take(site, "monday")
    as_user(OWNER, 'rm "$1"', home / "letter", check=True)
    assert can_read(OWNER, past / "home/letter") and not can_read(OTHER, past / "home/letter")

    program = shutil.copy(XLFS, lab.directory)
    for words in (
        ("versions", home / "letter"),
        ("restore", home / "letter", "--at", "monday"),
        ("diff", home, "--from", "monday"),
        ("snapshot", "delete", site.mnt, "monday", "--yes"),
    ):
        assert as_user(OTHER, '"$@"', program, *words).returncode == 1
    assert not (home / "letter").exists()

    listing = as_user(OWNER, '"$@"', program, "versions", home / "letter", "--json", check=True)
    _, version = json.loads(listing.stdout)["versions"]
    as_user(OWNER, '"$@"', program, "restore", home / "letter", version["version_id"], check=True)
    assert (home / "letter").read_text() == "draft\n"


def test_a_burst_is_reported_with_the_snapshot_before_it(lab):
    site = lab.site(options=["history=1d"]).start()
    bucket = site.bucket()
    files = [bucket / f"file-{number}" for number in range(300)]
    for file in files:
        file.write_text(file.name)
    take(site, "early")
    for file in files:
        file.rename(file.with_suffix(".txt"))
    take(site, "good")
    assert site.warnings() == []

    for file in files:
        file.with_suffix(".locked").write_bytes(os.urandom(40))
        file.with_suffix(".txt").unlink()
    take(site, "bad")
    code, line = site.restart().check()
    assert code == 1 and "the last snapshot before it is good" in line
    site.xlfs("status", site.mnt, "--dismiss-burst")
    assert site.warnings() == []

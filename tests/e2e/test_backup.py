"""Backups to real MinIO and to another xlfs site, and restores from them."""

import json
import os
import shutil

import pytest

from harness import ROOT_PASSWORD, assert_same_tree, random_bytes, run, snapshot, wait_until
from harness.manual import code_blocks, sections
from master_keys import master_key
from relay import Fault
from vaults import KEY, Vault

MIB = 1 << 20


@pytest.fixture
def vault(lab):
    return Vault(lab.minio(drives=1).start())


@pytest.fixture
def hub(lab):
    """An xlfs site as the store, behind a network that can fail."""
    server = lab.site("hub", drives=1, mount=False).start()
    relay = lab.relay(server)
    return Vault(server), relay


def fill(directory):
    """Makes one of each thing that a file server has."""
    deep = directory / "/".join(["d" * 200] * 7)
    deep.mkdir(parents=True)
    for name in ("plain", "a+b &<c>%41?#", "line\nbreak", "n" * 255, b"\xff\xfe", "xl.meta", " . "):
        (directory / os.fsdecode(name)).write_bytes(os.fsencode(name))
    (deep / "far").write_text("far")
    (directory / "empty").touch()
    (directory / "hollow").mkdir(mode=0o1700)
    (directory / "large").write_bytes(random_bytes(20 * MIB + 7))
    with open(directory / "sparse", "wb") as file:
        file.seek(40 * MIB)
        file.write(b"island")
        file.truncate(50 * MIB)
    os.link(directory / "large", deep / "twin")
    os.symlink(b"/no/\xffwhere", directory / "link")
    os.mkfifo(directory / "pipe")
    os.setxattr(directory / "plain", "user.note", bytes(range(256)) * 12)
    run("setfacl", "-m", "u:nobody:r", directory / "plain")
    run("setfacl", "-m", "d:u:nobody:rx", directory / "hollow")
    os.utime(directory / "plain", ns=(1, -123456789))
    if os.geteuid() == 0:
        os.chown(directory / "empty", 7, 8)
        os.chown(directory / "link", 9, 10, follow_symlinks=False)
    (directory / "empty").chmod(0o6555)


def assert_exact(source, copy):
    assert_same_tree(source, copy, "-HAX", "--modify-window=-1")


def test_a_restore_is_exact_and_the_files_are_plain_objects(site, vault):
    bucket = site.bucket()
    fill(bucket)
    vault.add(site)
    assert 20 * MIB < vault.store(site, "one") < 60 * MIB
    assert vault.read("bucket/large") == (bucket / "large").read_bytes()
    assert vault.json("verify")["problems"] == []

    restored = vault.restore() / "bucket"
    assert_exact(bucket, restored)
    assert (restored / "sparse").stat().st_blocks * 512 < 2 * MIB
    part = vault.restore("--path", "bucket/hollow")
    assert set(snapshot(part)) == {"bucket", "bucket/hollow"}
    assert ROOT_PASSWORD not in json.dumps(site.status()) + site.log.read_text()


def test_only_changes_are_sent_and_each_snapshot_comes_back(site, vault):
    bucket = site.bucket()
    (bucket / "old").mkdir()
    for number in range(20):
        (bucket / f"old/{number}").write_bytes(random_bytes(100_000, number))
    (bucket / "disk").write_bytes(random_bytes(40 * MIB))
    (bucket / "thing").write_text("a file")
    site.bucket("doomed").joinpath("note").write_text("note")
    vault.add(site)
    vault.store(site, "one")

    (bucket / "old").rename(bucket / "young")
    (bucket / "disk").rename(bucket / "young/disk")
    (bucket / "young/0").chmod(0o600)
    (bucket / "thing").unlink()
    (bucket / "thing").mkdir()
    (bucket / "thing/inner").write_text("now a directory")
    shutil.rmtree(site.mnt / "doomed")
    site.restart()
    assert vault.store(site, "two") < 20_000
    assert vault.read("bucket/young/7") == random_bytes(100_000, 7)
    with pytest.raises(vault.s3.exceptions.NoSuchKey):
        vault.read("bucket/old/7")

    with open(bucket / "young/disk", "r+b") as disk:
        disk.seek(35 * MIB)
        disk.write(b"patch")
    assert vault.store(site, "three") < 17 * MIB
    assert Vault.state(site)["paths_done"] < 5
    assert vault.names() == ["one", "two", "three"]
    for name in vault.names():
        past, restored = site.mnt / ".at/snapshots" / name, vault.restore("--at", name)
        assert sorted(os.listdir(restored)) == sorted(os.listdir(past))
        for entry in past.iterdir():
            assert_exact(entry, restored / entry.name)


def test_a_backup_resumes_after_an_outage_and_a_crash(lab, hub):
    vault, relay = hub
    site = lab.site(options=["outage_wait=1s"]).start()
    bucket = site.bucket()
    for number in range(40):
        (bucket / str(number)).write_bytes(random_bytes(100_000, number))
    vault.add(site, "--bandwidth", "1MiB")
    relay.set(Fault.CUT)
    site.xlfs("snapshot", "create", site.mnt, "one")
    assert site.xlfs("backup", "run", site.mnt, "vault", check=False).returncode == 1
    assert "the backup vault is failing" in "".join(site.warnings())
    site.stop()
    site.skew_clock(7200).start()
    assert "the backup vault is overdue" in "".join(site.warnings())
    site.stop()
    relay.set(Fault.NONE)

    site.skew_clock(0).start()
    wait_until(lambda: len(vault.versions("bucket/")) >= 10, "a part of the first copy")
    site.kill()
    assert vault.names() == []
    site.start()
    wait_until(lambda: Vault.state(site)["snapshot"] == "one", "the backup to end by itself")
    assert Vault.state(site)["sent_bytes"] < 3_100_000
    assert_exact(bucket, vault.restore() / "bucket")


def test_a_restore_goes_on_where_it_was_and_replaces_nothing_unasked(site, hub):
    vault, _ = hub
    bucket = site.bucket()
    (bucket / "inner").mkdir()
    for name in ("there", "missing", "mine", "inner/file"):
        (bucket / name).write_text(name)
    vault.add(site)
    vault.store(site, "one")
    target = vault.restore()
    (target / "bucket/missing").unlink()
    (target / "bucket/mine").write_text("newer work")
    elsewhere = site.lab.directory / "elsewhere"
    elsewhere.mkdir()
    shutil.rmtree(target / "bucket/inner")
    (target / "bucket/inner").symlink_to(elsewhere)

    again = vault.json("restore", target, check=False)
    assert again["files_already_there"] == 1
    assert "bucket/mine" in [problem["path"] for problem in again["problems"]]
    assert (target / "bucket/mine").read_text() == "newer work"
    assert (target / "bucket/missing").read_text() == "missing"
    assert os.listdir(elsewhere) == []
    (target / "bucket/inner").unlink()
    vault.command("restore", target, "--overwrite")
    assert_exact(bucket, target / "bucket")


def test_several_sites_back_up_some_buckets_to_one_hub_with_the_manuals_policy(lab, hub):
    server = hub[0].server
    block = next(
        block
        for block in code_blocks(sections("xlfs-runbooks.7")["PREPARE FOR RANSOMWARE"])
        if "sender.json" in block
    )
    policy = block.split("<<'END'\n")[1].split("END\n")[0].replace("backups", "vault")
    for name in ("east", "west"):
        (lab.directory / "policy.json").write_text(policy.replace("first", name))
        lab.mc("admin", "policy", "create", "hub", name, lab.directory / "policy.json")
        lab.mc("admin", "user", "add", "hub", name, f"{name}-secret")
        lab.mc("admin", "policy", "attach", "hub", name, "--user", name)
        key = {"AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": f"{name}-secret"}
        site = lab.site(name).start()
        (site.bucket() / "large").write_bytes(random_bytes(17 * MIB, name))
        (site.bucket("scratch") / "junk").write_text("junk")
        vault = Vault(server, name, is_new=False)
        vault.add(site, "--bucket", "bucket", key=key)
        vault.store(site, "one")
        (site.mnt / "bucket/large").rename(site.mnt / "bucket/moved")
        assert vault.store(site, "two") < 10_000
        vault.store(site, "three")
        assert vault.command("prune", "--keep", "99y/99y", env=key, check=False).returncode == 1
        assert vault.names() == ["one", "two", "three"]
        restored = vault.restore(env=key)
        assert os.listdir(restored) == ["bucket"]
        assert_exact(site.mnt / "bucket", restored / "bucket")


def test_an_encrypted_bucket_is_never_in_clear_there(lab, hub):
    vault, _ = hub
    master = {"XLFS_KMS_SECRET_KEY": master_key("key1", 0)}
    site = lab.site()
    site.env |= master
    secret = site.start().bucket("secret")
    lab.mc("encrypt", "set", "sse-s3", "a/secret")
    (secret / "salaries").write_text("confidential " * 10)
    (secret / "archive").write_bytes(b"confidential" * 1_500_000)
    os.setxattr(secret / "salaries", "user.note", b"confidential")
    (site.bucket() / "public").write_text("public")
    vault.add(site)
    vault.store(site, "one")
    (secret / "archive").rename(secret / "salaries-old")
    assert vault.store(site, "two") < 10_000

    stored = [path for path in vault.server.drives[0].rglob("*") if path.is_file()]
    assert any(b"public" in path.read_bytes() for path in stored)
    for path in stored:
        everything = bytes(path) + path.read_bytes()
        assert b"confidential" not in everything and b"salaries" not in everything
    assert_exact(secret, vault.restore(env=master) / "secret")
    without = vault.command("restore", lab.directory / "keyless", check=False)
    assert without.returncode == 1 and "master key" in without.stderr
    assert (lab.directory / "keyless/bucket/public").read_text() == "public"


def test_damage_is_named_and_the_rest_is_restored_and_then_mended(site, hub):
    vault, _ = hub
    bucket = site.bucket()
    for name in ("whole", "lost", "rotten"):
        (bucket / name).write_bytes(random_bytes(300_000, name))
    vault.add(site)
    vault.store(site, "one")
    (bucket / "later").write_text("later")
    vault.store(site, "two")
    (bucket / "last").write_text("last")
    vault.store(site, "three")
    vault.destroy(vault.versions("bucket/lost")[0])
    (shard,) = (vault.server.drives[0] / "vault/a/bucket/rotten").glob("*/part.1")
    shard.write_bytes(shard.read_bytes()[:-3] + b"rot")
    vault.destroy(vault.versions(".xlfs-backup/manifests/")[1])

    target = site.lab.directory / "partial"
    for words in (("verify",), ("restore", target)):
        result = vault.command(*words, check=False)
        assert result.returncode == 1
        assert all(name in result.stderr for name in ("bucket/lost", "bucket/rotten", "manifest"))
    assert set(os.listdir(target / "bucket")) - {"later"} == {"last", "whole"}

    assert site.xlfs("backup", "verify", site.mnt, "vault", check=False).returncode == 1
    site.xlfs("backup", "run", site.mnt, "vault")
    assert_exact(bucket, vault.restore() / "bucket")


def test_a_prune_thins_what_object_lock_lets_it(site, vault):
    bucket = site.bucket()
    vault.add(site)
    for name in ("one", "two", "three", "four"):
        (bucket / "note").write_text(name)
        (bucket / name).write_text(name)
        vault.store(site, name)
    held = vault.versions("bucket/note")[1]
    hold = {"Bucket": "vault", "Key": held["Key"], "VersionId": held["VersionId"]}
    vault.s3.put_object_legal_hold(**hold, LegalHold={"Status": "ON"})
    vault.s3.put_object(Bucket="vault", Key="a/bucket/foreign", Body=b"not of this backup")
    everything = vault.versions()

    plan = vault.json("prune", "--keep", "100y/100y", "--dry-run")
    assert [one["name"] for one in plan["dropped"]] == ["two", "three"]
    assert vault.versions() == everything
    assert vault.json("prune", "--keep", "100y/100y")["versions_locked"] == 1
    assert vault.names() == ["one", "four"]
    assert len(vault.versions("bucket/note")) == 3
    vault.s3.put_object_legal_hold(**hold, LegalHold={"Status": "OFF"})
    vault.command("prune", "--keep", "100y/100y")
    assert len(vault.versions("bucket/note")) == 2
    assert vault.read("bucket/foreign") == b"not of this backup"

    (bucket / "two").unlink()
    assert vault.store(site, "five") < 5000
    vault.command("verify")
    for name in ("one", "four", "five"):
        past = site.mnt / ".at/snapshots" / name
        assert_exact(past / "bucket", vault.restore("--at", name) / "bucket")


def test_a_store_that_cannot_keep_a_backup_is_refused(site, hub):
    vault, _ = hub
    vault.s3.create_bucket(Bucket="plain")
    base = vault.server.url
    for url, flags, key, cause in (
        (f"{base}/plain", (), KEY, "version"),
        (f"{base}/absent", (), KEY, "absent"),
        (base, (), KEY, "bucket"),
        (vault.url, ("--bucket", "nothing"), KEY, "nothing"),
        (vault.url, (), KEY | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "key"),
    ):
        result = site.xlfs("backup", "add", site.mnt, "x", url, *flags, env=key, check=False)
        assert result.returncode != 0 and cause in result.stderr, result.stderr
        assert "wrong-secret" not in result.stderr
    assert site.status()["backups"] == []
    assert "no backup" in vault.command("restore", site.directory / "x", check=False).stderr

    vault.add(site)
    site.xlfs("backup", "remove", site.mnt, "vault")
    assert site.restart().status()["backups"] == []

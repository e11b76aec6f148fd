"""A mount of a URL with a prefix as its root, and the past of its bucket."""

import datetime
import json
import os
import stat

import pytest

from harness import random_bytes, run, slow, snapshot, wait_until, write_synced
from harness.stores import Ceph
from identities import SECRET, add_user, statement
from remote_mounts import BUCKET, RemoteMount, keys_in

MIB = 1 << 20
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def start_store(lab, kind, versioned=True):
    if kind == "ceph":
        store = Ceph(lab).start()
        store.url = store.urls[0]
    else:
        store = (lab.site(mount=False) if kind == "site" else lab.minio(drives=1)).start()
    store.s3().create_bucket(Bucket=BUCKET)
    if versioned:
        store.s3().put_bucket_versioning(
            Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"}
        )
    return store


def moment(mount):
    """A time after all changes so far, and before the next even by a clock of milliseconds."""
    mount.sync()
    time = datetime.datetime.now(datetime.UTC) + datetime.timedelta(milliseconds=2)
    wait_until(
        lambda: datetime.datetime.now(datetime.UTC) > time + datetime.timedelta(milliseconds=2)
    )
    return time.isoformat()


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file())
    return {
        str(it.relative_to(root)): (it.read_bytes(), stat.S_IMODE(it.stat().st_mode))
        for it in found
    }


def report(mount, *command):
    return json.loads(mount.xlfs(*command, "--json").stdout)


@pytest.mark.parametrize("kind", ["site", "minio"])
def test_an_account_that_may_see_only_a_prefix_mounts_it(lab, kind):
    store = start_store(lab, kind, versioned=False)
    only_prefix = {"StringLike": {"s3:prefix": ["team/a b/*"]}}
    add_user(
        lab,
        store,
        "member",
        statement("Allow", "s3:ListBucket", BUCKET, Condition=only_prefix),
        statement(
            "Allow",
            "s3:GetObject s3:PutObject s3:DeleteObject s3:AbortMultipartUpload",
            f"{BUCKET}/team/a b/*",
        ),
    )
    store.s3().put_object(Bucket=BUCKET, Key="team/other", Body=b"not theirs")

    def mount_of(path, name):
        return RemoteMount(lab, [f"{store.url}/{BUCKET}/{path}"], name, (), ("member", SECRET))

    assert "denied" in mount_of("team", "above").refusal().lower()
    assert "directory names" in mount_of("team/../x", "dots").refusal()
    mount = mount_of("team/a%20b/", "member").start()
    assert os.listdir(mount.mnt) == []
    (mount.mnt / "old").mkdir()
    for name in ("old/kept", "old/kept", "old/gone"):
        write_synced(mount.mnt / name, random_bytes(100_000) + name.encode())
    (mount.mnt / "old/gone").unlink()
    (mount.mnt / "old").rename(mount.mnt / "new")
    mount.mnt.chmod(0o750)
    expected = snapshot(mount.mnt)
    mount.kill_server()
    assert snapshot(mount.restart().mnt) == expected
    assert keys_in(store) == {"team/other", *(f"team/a b/{it}" for it in ("", "new/", "new/kept"))}
    whole = RemoteMount(lab, [store.url], "whole").start()
    assert stat.S_IMODE((whole.mnt / "team/a b").stat().st_mode) == 0o750
    assert (
        "turn versioning on"
        in whole.xlfs("diff", whole.mnt, "--from", moment(whole), check=False).stderr
    )


@pytest.mark.time_limit(300)
@pytest.mark.parametrize(
    "kind, prefix", [("site", ""), ("minio", "team/a"), pytest.param("ceph", "", marks=slow)]
)
def test_the_past_is_shown_compared_and_restored(lab, kind, prefix):
    store = start_store(lab, kind)
    mount = RemoteMount(lab, [f"{store.url}/{BUCKET}/{prefix}"], options=()).start()
    root = mount.mnt
    (root / "dir/below").mkdir(parents=True)
    for name in ("same", "changed", "closed", "moved", "dir/below/removed é"):
        (root / name).write_text(name)
    (root / "large").write_bytes(random_bytes(6 * MIB))
    then, before = moment(mount), files_in(root)

    (root / "changed").write_text("new bytes")
    with open(root / "large", "r+b") as file:
        file.write(b"patched")
    (root / "closed").chmod(0o600)
    (root / "moved").rename(root / "there")
    run("rm", "-r", root / "dir")
    (root / "added").write_text("added")
    later, after = moment(mount), files_in(root)

    assert ".at" not in os.listdir(root)
    assert files_in(root / ".at" / then) == before
    with open(root / ".at" / then / "large", "rb") as file:
        mount.kill_server()
        assert file.read() == before["large"][0]
    assert files_in(root / ".at" / later) == after
    assert run("touch", root / ".at" / then / "same", check=False).returncode != 0

    changes = {
        it["path"]: it["change"] for it in report(mount, "diff", root, "--from", then)["changes"]
    }
    assert changes == {
        **dict.fromkeys(["changed", "closed", "large"], "changed"),
        **dict.fromkeys(["dir/", "dir/below/", "dir/below/removed é"], "removed"),
        **{"added": "added", "there": "renamed"},
    }

    versions = mount.versions(root / "changed")
    assert [(it["size_bytes"], it["current"]) for it in versions] == [(9, True), (7, False)]
    mount.xlfs("restore", root / "changed", versions[1]["version_id"])
    assert (root / "changed").read_text() == "changed"

    plan = report(mount, "restore", root, "--at", then, "--dry-run")
    assert (plan["files_restored"], plan["files_deleted"]) == (4, 2)
    assert (root / "added").exists()
    mount.xlfs("restore", root, "--at", then, "--yes")
    assert files_in(root) == before
    for _ in range(2):
        mount.xlfs("restore", root, "--at", later, "--to", root / "copy")
    assert files_in(mount.restart().mnt / "copy") == after
    assert mount.traffic()["conflicts"] == 0


@pytest.mark.root
def test_the_past_is_closed_where_it_or_todays_rights_are_not_known(lab):
    store = start_store(lab, "minio", versioned=False)
    s3 = store.s3()
    mount = RemoteMount(lab, [store.url]).start("allow_other")
    root = mount.mnt
    write_synced(root / "overwritten", b"first")
    too_early = moment(mount)
    write_synced(root / "overwritten", b"second")
    s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    for name in ("private", "vault"):
        (root / name).mkdir(0o700)
    for name in ("open", "closed", "moved", "private/file"):
        (root / name).write_text(name)
    then = moment(mount)
    (root / "closed").chmod(0o600)
    (root / "moved").rename(root / "vault/moved")
    run("rm", "-r", root / "private")
    mount.sync()

    def can_read(path):
        return run(*NOBODY, "cat", path, check=False).returncode == 0

    assert (root / ".at" / then / "private/file").read_text() == "private/file"
    assert stat.S_IMODE((root / ".at" / then / "private").stat().st_mode) == 0o700
    assert not any(can_read(root / ".at" / then / it) for it in ("closed", "moved", "private/file"))
    now = moment(mount)
    assert can_read(root / ".at" / now / "open")
    (root / "open").chmod(0o600)
    assert not can_read(root / ".at" / now / "open")
    with pytest.raises(OSError, match="Input/output"):
        (root / ".at" / too_early / "overwritten").read_text()

    rule = {"Status": "Enabled", "Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}}
    s3.put_bucket_lifecycle_configuration(Bucket=BUCKET, LifecycleConfiguration={"Rules": [rule]})
    mount.restart()
    assert os.listdir(root / ".at" / then)
    with pytest.raises(OSError, match="Input/output"):
        os.listdir(root / ".at/2020-01-01T00:00Z")

"""The main job: rsync a real tree into one site and find it on another."""

import collections
import json
import os
import shutil

import pytest

from harness import REAL_TREE, REPOSITORY, XLFS, assert_same_tree, is_mounted, random_bytes, run

MIB = 1 << 20


def versions_per_file(lab, path):
    listing = lab.mc("ls", "--versions", "--recursive", "--json", path, timeout=600).stdout
    keys = (json.loads(line)["key"] for line in listing.splitlines())
    return collections.Counter(key for key in keys if not key.endswith("/"))


def files_in(tree):
    paths = (path for path in tree.rglob("*") if path.is_symlink() or not path.is_dir())
    return [str(path.relative_to(tree)) for path in paths]


@pytest.mark.time_limit(900)
def test_a_real_tree_reaches_the_peer_as_one_version_per_file(lab, pair):
    a, b = pair
    run("rsync", "-a", f"{REAL_TREE}/", f"{a.bucket()}/include/", timeout=600)
    a.sync(peers=True, timeout=600)

    for site in pair:
        assert_same_tree(REAL_TREE, site.mnt / "bucket/include")
    for site in pair:
        site.restart()
        assert_same_tree(REAL_TREE, site.mnt / "bucket/include")
        counts = versions_per_file(lab, f"{site.name}/bucket/include/")
        assert counts == dict.fromkeys(files_in(REAL_TREE), 1)


@pytest.mark.parametrize("source_is_killed", [False, True])
def test_writes_made_while_the_peer_is_down_reach_it(pair, source_is_killed):
    a, b = pair
    bucket = a.bucket()
    for name in ("changed", "deleted", "renamed"):
        (bucket / name).write_text(name)
    a.sync(peers=True)
    b.stop()

    large = random_bytes(20 * MIB)
    (bucket / "large").write_bytes(large)
    a.sync()
    # These are only in the journal when the source is killed.
    (bucket / "changed").write_text("anew")
    (bucket / "deleted").unlink()
    (bucket / "renamed").rename(bucket / "moved")
    (a.bucket("second") / "file").write_text("in a new bucket")
    if source_is_killed:
        a.kill()
        a.start()

    b.start()
    a.sync(peers=True)
    assert sorted(os.listdir(b.mnt / "bucket")) == ["changed", "large", "moved"]
    assert (b.mnt / "bucket/changed").read_text() == "anew"
    assert (b.mnt / "bucket/moved").read_text() == "renamed"
    assert (b.mnt / "bucket/large").read_bytes() == large
    assert (b.mnt / "second/file").read_text() == "in a new bucket"


def test_status_and_sync_tell_the_truth_about_a_peer_that_is_down(pair):
    a, b = pair
    bucket = a.bucket()
    a.sync(peers=True)
    b.stop()
    (bucket / "file").write_text("only here")

    assert a.status()["state"] != "ok"
    late = a.xlfs("sync", a.mnt, "--peers", "--timeout", "500ms", check=False)
    assert (late.returncode, late.stderr.count("\n")) == (1, 1)
    status = a.status()
    assert status["state"] == "degraded"
    assert any("peer b" in problem for problem in status["problems"])
    assert not status["peers"][0]["caught_up"]
    assert status["peers"][0]["owed_count"] >= 1
    assert "offline" in a.xlfs("status", a.mnt).stdout
    assert a.versions(bucket / "file")[0]["replication"] in ("PENDING", "FAILED")

    b.start()
    a.sync(peers=True)
    assert a.status()["state"] == "ok"
    assert a.versions(bucket / "file")[0]["replication"] == "COMPLETED"


def test_a_peer_may_have_other_credentials_and_no_mount(lab, site):
    credentials = lab.directory / "credentials"
    credentials.write_text("MINIO_ROOT_USER=other\nMINIO_ROOT_PASSWORD=another-secret\n")
    b = lab.site("b", mount=False, options=[f"credentials_file={credentials}"]).start()
    (site.bucket() / "file").write_text("from before the join")

    assert site.xlfs("peer", "add", site.mnt, "b", b.url, check=False).returncode == 1
    assert site.status()["peers"] == []
    site.xlfs("peer", "add", site.mnt, "b", b.url, "--peer-credentials-file", credentials)
    site.sync(peers=True)

    reply = b.s3("other", "another-secret").get_object(Bucket="bucket", Key="file")
    assert reply["Body"].read() == b"from before the join"
    assert "another-secret" not in site.log.read_text() + b.log.read_text()


def test_quickstart_leaves_two_sites_and_says_how_to_stop_them(lab):
    tree = lab.directory / "a tree"
    shutil.copytree(REPOSITORY / "man", tree)
    home = lab.directory / "demo"
    environment = {"XLFS_BUILD_DIR": XLFS.parent, "XLFS_QUICKSTART_HOME": home}
    try:
        output = run(REPOSITORY / "packaging/quickstart", tree, env=environment).stdout
    finally:
        for mountpoint in filter(is_mounted, (home / "a/mnt", home / "b/mnt")):
            lab.adopt(mountpoint)
    assert_same_tree(tree, home / "b/mnt/demo/a tree")

    advice = [line for line in output.split("Try:")[1].splitlines() if line.startswith("  ")]
    assert "hello" in run("bash", "-e", "-c", "\n".join(advice)).stdout
    assert not home.exists()

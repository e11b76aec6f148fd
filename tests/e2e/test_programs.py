"""Real programs run unchanged on the mount, and what they wrote verifies after a remount."""

import json
import os
import shutil
import signal

import pytest

from harness import (
    REPOSITORY,
    Postgres,
    assert_same_tree,
    random_bytes,
    run,
    slow,
    snapshot,
    tool,
    wait_until,
)
from samba_server import Samba

MIB = 1 << 20
pytestmark = pytest.mark.time_limit(300)


@pytest.fixture
def source(lab):
    """A tree with one of everything that rsync -aHAXS preserves."""
    tree = lab.directory / "source"
    shutil.copytree(REPOSITORY / "engine", tree / "code")
    (tree / "empty").mkdir()
    (tree / "large").write_bytes(random_bytes(20 * MIB))
    with open(tree / "sparse", "wb") as file:
        file.seek(70 * MIB)
        file.write(b"after a hole")
    (tree / os.fsdecode(b"odd \xff\n\\ name ")).write_text("odd")
    (tree / "linked").write_text("two names")
    os.link(tree / "linked", tree / "code/link")
    (tree / "dangling").symlink_to("nowhere")
    os.mkfifo(tree / "fifo")
    os.setxattr(tree / "large", "user.binary", bytes(range(256)))
    run(tool("setfacl"), "-m", "u:1234:rw", tree / "linked")
    run(tool("setfacl"), "-d", "-m", "g:5678:rx", tree / "empty")
    if os.geteuid() == 0:
        os.mknod(tree / "device", 0o020600, os.makedev(1, 3))
        os.chown(tree / "large", 1234, 5678)
    (tree / "large").chmod(0o4750)
    return tree


def change(tree):
    with open(tree / "large", "r+b") as file:
        file.seek(17 * MIB)
        file.write(b"changed")
    (tree / "linked").write_text("two names, changed")
    shutil.rmtree(tree / "code/base")
    (tree / "added").write_text("added")


@pytest.mark.parametrize("update", [["--delete"], ["--delete", "--inplace", "--no-whole-file"]])
def test_rsync_copies_and_updates_everything_on_both_sites(pair, source, update):
    a, b = pair
    copy = a.bucket() / "copy"
    run("rsync", "-aHAXS", f"{source}/", f"{copy}/")
    assert_same_tree(source, copy, "-HAX")
    a.sync(peers=True)
    change(source)
    run("rsync", "-aHAXS", "--checksum", *update, f"{source}/", f"{copy}/")
    a.sync(peers=True)

    assert_same_tree(source, b.mnt / "bucket/copy", "-HAX")
    for site in pair:
        site.restart()
        assert_same_tree(source, site.mnt / "bucket/copy", "-HAX")
        assert (site.mnt / "bucket/copy/sparse").stat().st_blocks * 512 < 35 * MIB


def test_rsync_link_dest_shares_unchanged_files(site, source):
    monday, tuesday = site.bucket() / "monday", site.mnt / "bucket/tuesday"
    run("rsync", "-aHAXS", f"{source}/", f"{monday}/")
    first = snapshot(source)
    change(source)
    run("rsync", "-aHAXS", "--checksum", f"--link-dest={monday}", f"{source}/", f"{tuesday}/")

    site.restart()
    assert snapshot(monday) == first
    assert_same_tree(source, tuesday, "-HAX")
    assert (monday / "sparse").samefile(tuesday / "sparse")
    assert not (monday / "large").samefile(tuesday / "large")
    shutil.rmtree(monday)
    site.restart()
    assert_same_tree(source, tuesday, "-HAX")


def test_tar(site, source):
    archive = site.bucket() / "archive.tar"
    flags = ["--xattrs", "--acls", "--sparse", "--format=posix", "--numeric-owner"]
    run("tar", *flags, "-C", source, "-cf", archive, ".")
    unpacked = site.bucket("unpacked")
    run("tar", *flags, "-C", unpacked, "-xpf", archive)

    site.restart()
    run("tar", *flags, "-C", unpacked, "--compare", "-f", archive)
    assert_same_tree(source, unpacked, "-HAX")


def test_git(lab, site):
    def git(directory, *arguments):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}
        return run(tool("git"), "-C", directory, *settings, *arguments, env=isolated).stdout

    origin = lab.directory / "origin"
    shutil.copytree(REPOSITORY / "engine", origin)
    git(origin, "init")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "First")
    clone = site.bucket() / "clone"
    git(origin, "clone", "--no-local", origin, clone)
    git(clone, "mv", "base", "moved")
    (clone / "blob").write_bytes(random_bytes(3 * MIB))
    git(clone, "add", ".")
    git(clone, "commit", "-m", "Second")
    git(clone, "gc", "--aggressive", "--prune=now")
    head = git(clone, "rev-parse", "HEAD")

    site.restart()
    assert git(clone, "fsck", "--full", "--strict") == ""
    assert git(clone, "status", "--porcelain") == ""
    assert git(clone, "rev-parse", "HEAD") == head
    git(clone, "checkout", "HEAD~")
    assert snapshot(clone / "base") == snapshot(origin / "base")


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_sqlite(site, journal_mode):
    path = site.bucket() / "ledger.db"
    # In a process of its own, since WAL mode maps the mount into memory.
    script = [f"PRAGMA journal_mode = {journal_mode};", "CREATE TABLE entry (id INTEGER, data);"]
    script += [f"INSERT INTO entry VALUES ({id}, randomblob(30000));" for id in range(200)]
    script += ["DELETE FROM entry WHERE id % 2;", "VACUUM;", "INSERT INTO entry VALUES (1000, 0);"]
    assert (
        run(tool("sqlite3"), "-bail", path, input="\n".join(script)).stdout == f"{journal_mode}\n"
    )

    site.kill()
    site.start()
    checks = "PRAGMA integrity_check; SELECT count(*), sum(id) FROM entry;"
    assert run(tool("sqlite3"), path, checks).stdout == "ok\n101|10900\n"


def test_postgresql_with_pgbench_and_a_crash_of_the_daemon(lab):
    site = lab.site(options=Postgres.MOUNT_OPTIONS).start()
    postgres = Postgres(lab, site.bucket() / "data")
    postgres.create()
    server = postgres.start()
    postgres.run("pgbench", "--initialize", "--scale=1")
    postgres.run("pgbench", "--client=3", "--transactions=100", "--no-vacuum")
    site.kill(leave_mount=True)
    server.send_signal(signal.SIGQUIT)
    server.wait(timeout=60)

    site.start()
    server = postgres.start()
    assert postgres.pgbench_books() == (300, True)
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=120) == 0
    site.restart()
    postgres.run("pg_checksums", "--check", "-D", postgres.data)


def test_fio_verify(lab, site):
    jobs = lab.directory / "jobs.fio"
    jobs.write_text(
        f"[global]\ndirectory={site.bucket()}\nverify=crc32c\nverify_fatal=1\nverify_state_save=0\n"
        "[sequential]\nrw=write\nbs=1m\nsize=40m\n"
        "[random]\nrw=randwrite\nbsrange=512-64k\nsize=20m\nfsync=64\n"
        "[direct]\nrw=randwrite\nbs=16k\nsize=8m\ndirect=1\nioengine=libaio\niodepth=8\n"
        "[mapped]\nrw=randwrite\nbs=4k\nsize=8m\nioengine=mmap\n"
    )
    run(tool("fio"), jobs, cwd=lab.directory)
    site.restart()
    report = run(tool("fio"), "--verify_only", "--output-format=json", jobs, cwd=lab.directory)
    verified = [job["read"]["io_bytes"] // MIB for job in json.loads(report.stdout)["jobs"]]
    assert verified == [40, 20, 8, 8]


@pytest.mark.root
def test_samba(lab, site):
    share = site.bucket()
    samba = Samba(lab, share)

    def session(commands):
        with samba:
            return samba.client(commands)

    def contents(tree):
        return {path: content for path, (_, content) in snapshot(tree).items()}

    sent, received = lab.directory / "sent", lab.directory / "received"
    shutil.copytree(REPOSITORY / "engine", sent / "code")
    (sent / "Résumé 日本.doc").write_bytes(random_bytes(9 * MIB))
    received.mkdir()
    session(f"lcd {sent}; mput *; rename code moved; setmode moved/api/object.h +h")
    (sent / "code").rename(sent / "moved")

    wait_until(lambda: site.xlfs("umount", site.mnt, check=False).returncode == 0, "smbd to leave")
    assert site.wait() == 0
    site.start()
    assert contents(share) == contents(sent)
    assert "attributes: HA" in session(f"lcd {received}; mget *; allinfo moved/api/object.h")
    assert contents(received) == contents(sent)


@slow
@pytest.mark.time_limit(3600)
def test_a_parallel_build_of_this_project(site):
    project = site.bucket() / "project"
    run("rsync", "-a", "--exclude=/build*", "--exclude=/.git", f"{REPOSITORY}/", f"{project}/")
    build = [project / "packaging/build", project / "build", "-DXLFS_TESTS=OFF"]
    run(*build, env={"CCACHE_DISABLE": 1, "CMAKE_BUILD_PARALLEL_LEVEL": 4}, timeout=3400)
    built = snapshot(project)

    site.restart()
    assert snapshot(project) == built
    assert "no work to do" in run("ninja", "-C", project / "build").stdout
    assert run(project / "build/xlfs", "--version").stdout.startswith("xlfs ")

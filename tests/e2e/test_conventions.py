"""Small things that other file systems and S3 tools do, and programs rely on."""

import os
import signal
import sys
import time

import pytest

from harness import XLFS, is_mounted, run, wait_until
from remote_mounts import RemoteMount
from strangers import OTHER, OWNER, THIRD, as_user


def test_a_directory_that_only_a_key_implies_has_a_date(lab, site):
    began = int(time.time())
    site.bucket("bkt")
    site.s3().put_object(Bucket="bkt", Key="a/b/f", Body=b"x")
    for root in (site.mnt / "bkt", RemoteMount(lab, [site.url]).start().mnt):
        assert began <= (root / "a/b").stat().st_mtime <= time.time()
        run(sys.executable, "-m", "zipfile", "-c", lab.directory / "tree.zip", root / "a")


def test_a_saved_file_is_served_with_the_type_of_its_extension(site):
    bucket, s3 = site.bucket(), site.s3()
    s3.put_object(Bucket="bucket", Key="own.txt", Body=b"x", ContentType="text/x-own")
    for name in ("page.html", "PHOTO.JPG", "unknown.xyz1", ".style.css.tmp"):
        (bucket / name).write_text("x")
    site.sync()
    (bucket / ".style.css.tmp").rename(bucket / "style.css")
    (bucket / "own.txt").rename(bucket / "own.html")
    assert {
        name: s3.head_object(Bucket="bucket", Key=name)["ContentType"]
        for name in os.listdir(bucket)
    } == {
        "page.html": "text/html",
        "PHOTO.JPG": "image/jpeg",
        "unknown.xyz1": "application/octet-stream",
        "style.css": "text/css",
        "own.html": "text/x-own",
    }


@pytest.mark.root
def test_modes_and_owners_that_other_tools_preserve_are_shown(lab, site):
    bucket, source = site.bucket(), lab.directory / "source"
    source.write_text("x")
    os.chown(source, OWNER, THIRD)
    source.chmod(0o640)
    os.utime(source, (1_600_000_000, 1_600_000_000))
    lab.mc("cp", "--preserve", source, "a/bucket/mc")
    s3cmd = f"gid:{THIRD}/gname:staff/mode:{0o100640}/mtime:1600000000/uid:{OWNER}/uname:ann"
    of_aws = {"file-owner": str(OWNER), "file-group": str(THIRD), "file-permissions": "0640"}
    for name, metadata in {
        "s3cmd": {"s3cmd-attrs": s3cmd},
        "datasync": of_aws | {"file-mtime": "1600000000000000000ns"},
        "gateway": of_aws | {"file-mtime": "1600000000000"},
    }.items():
        site.s3().put_object(Bucket="bucket", Key=name, Body=b"x", Metadata=metadata)
    for path in bucket.iterdir():
        found = path.stat()
        shown = (found.st_mode, found.st_uid, found.st_gid, found.st_mtime)
        assert shown == (0o100640, OWNER, THIRD, 1_600_000_000), path

    (bucket / "mc").chmod(0o600)
    assert "mc-attrs" not in site.s3().head_object(Bucket="bucket", Key="mc")["Metadata"]


@pytest.mark.root
def test_setuid_and_setgid_are_cleared_as_on_the_bare_disk(lab):
    site = lab.site().start("allow_other")
    calls = ["echo >>$1", "truncate -s 1 $1", ": >$1", "fallocate -l 9999 $1", "touch $1"]
    calls += ["dd if=/dev/zero of=$1 bs=4k count=1 oflag=direct conv=notrunc"]

    def modes_in(directory):
        found = {}
        for mode in (0o2666, 0o2676, 0o6666):
            for call in calls:
                for groups in ((), (THIRD,)):
                    path = directory / f"f{len(found)}"
                    path.write_text("old")
                    os.chown(path, OWNER, THIRD)
                    path.chmod(mode)
                    as_user(OTHER, call, path, groups=groups, check=True)
                    found[oct(mode), call, groups] = oct(path.stat().st_mode)
        return found

    shown = modes_in(site.bucket())
    assert shown["0o2666", calls[0], ()] == "0o100666"
    assert shown == modes_in(site.directory)


def test_a_mount_waits_for_an_unmount_that_is_under_way(lab, site):
    site.send_signal(signal.SIGSTOP)
    site.send_signal(signal.SIGTERM)
    command = [XLFS, "mount", site.pattern, site.mnt, "-f", "-o", f"cache_dir={site.cache}"]
    second = lab.spawn(*command, log=site.directory / "second.log")
    # It asks the old daemon whether that is alive.
    wait_until(
        lambda: run("cat", f"/proc/{second.pid}/wchan").stdout.startswith(("request", "fuse"))
    )
    site.send_signal(signal.SIGCONT)
    assert site.wait() == 0
    site.process = second
    wait_until(lambda: second.poll() is not None or is_mounted(site.mnt))
    assert second.poll() is None


@pytest.mark.root
def test_a_handled_signal_does_not_fail_an_fsync_when_the_daemon_cannot_see_the_caller(lab):
    site, peer = lab.site("a"), lab.site("b").start()
    site.wrapper = ["unshare", "--pid", "--fork", "--kill-child"]
    site.start().add_peer(peer, "--mode", "strict")
    path = site.bucket() / "f"
    site.sync(peers=True)
    # The peer is woken by the fiftieth signal, so the fsync waits through the others.
    script = f"""if True:
        import ctypes, os, signal, time
        signal.signal(signal.SIGALRM, lambda *_: None)
        file = os.open({str(path)!r}, os.O_CREAT | os.O_WRONLY)
        os.write(file, b"x")
        caller = os.getpid()
        os.killpg({peer.process.pid}, signal.SIGSTOP)
        if os.fork() == 0:
            for _ in range(50):
                os.kill(caller, signal.SIGALRM)
                time.sleep(0.02)
            os.killpg({peer.process.pid}, signal.SIGCONT)
            os._exit(0)
        libc = ctypes.CDLL(None, use_errno=True)
        print(libc.fsync(file) and os.strerror(ctypes.get_errno()))
        os.wait()
    """
    assert run(sys.executable, "-c", script).stdout == "0\n"
    site.stop()

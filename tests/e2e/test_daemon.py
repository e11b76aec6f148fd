"""Starting, reaching and stopping the daemon."""

import errno
import fcntl
import json
import os
import select
import shutil
import signal
import stat

import pytest

from harness import ROOT_PASSWORD, ROOT_USER, XLFS, is_mounted, mount_options, run, wait_until


def mount_in_background(site, *options, source=None, **arguments):
    """Returns the daemon's pidfd, and what `xlfs mount` printed."""
    options = ",".join([f"cache_dir={site.cache}", f"log_file={site.log}", *options])
    result = run(XLFS, "mount", source or site.pattern, site.mnt, "-o", options, **arguments)
    return site.lab.adopt(site.mnt), result.stderr


def wait_for_exit(pidfd):
    wait_until(lambda: select.select([pidfd], [], [], 0)[0], "the daemon to end")


def test_mount_returns_when_the_mount_is_usable_and_umount_when_all_is_stored(lab):
    site = lab.site()
    _, warnings = mount_in_background(site)
    assert warnings == ""
    assert {"nosuid", "nodev"} <= mount_options(site.mnt)
    (site.bucket() / "file").write_text("stored")

    run(XLFS, "umount", site.mnt)
    assert not is_mounted(site.mnt)
    assert all((drive / "bucket/file/xl.meta").is_file() for drive in site.drives)


def test_the_daemon_reads_a_secret_from_its_caller_but_keeps_none_of_its_locks(lab):
    site = lab.site()
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        pipe.write(f"XLFS_ROOT_USER={ROOT_USER}\nXLFS_ROOT_PASSWORD={ROOT_PASSWORD}\n")
    options = [f"listen=127.0.0.1:{site.port}", f"credentials_file=/dev/fd/{reader}"]
    with open(reader), open(site.directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        mount_in_background(site, *options, pass_fds=[reader, lock.fileno()])
    with open(site.directory / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert site.s3().list_buckets()["Buckets"] == []
    run(XLFS, "umount", site.mnt)


def test_mount_says_so_if_it_had_to_make_the_drives(lab):
    site = lab.site()
    _, warnings = mount_in_background(site, source=site.directory / "typo{1...4}")
    assert "typo1 did not exist" in warnings and "new, empty site" in warnings
    run(XLFS, "umount", site.mnt)


def test_mount_warns_of_a_missing_drive(site):
    site.stop()
    shutil.rmtree(site.drives[1])
    _, warnings = mount_in_background(site)
    assert f"warning: drive {site.drives[1]}" in warnings
    run(XLFS, "umount", site.mnt)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_even_with_a_file_open(site, stop):
    descriptor = os.open(site.bucket() / "file", os.O_CREAT | os.O_WRONLY)
    os.write(descriptor, b"written")
    site.process.send_signal(stop)
    assert site.wait() == 0
    assert not is_mounted(site.mnt)
    with pytest.raises(OSError):
        os.write(descriptor, b" too late")
    os.closerange(descriptor, descriptor + 1)

    assert all((drive / "bucket/file/xl.meta").is_file() for drive in site.drives)
    assert (site.start().mnt / "bucket/file").read_text() == "written"


def test_a_new_mount_waits_for_the_daemon_that_a_plain_unmount_ended(lab):
    site = lab.site()
    daemon, _ = mount_in_background(site)
    bucket = site.bucket()
    for number in range(300):
        (bucket / str(number)).write_text(str(number))
    run("fusermount3", "-u", site.mnt)

    mount_in_background(site)
    wait_for_exit(daemon)
    assert [(bucket / str(number)).read_text() for number in range(300)] == [
        str(number) for number in range(300)
    ]
    run(XLFS, "umount", site.mnt)


def test_the_umount_helper_waits_for_the_flush(site):
    (site.bucket() / "file").write_text("stored")
    run(XLFS.parent / "umount.fuse.xlfs", site.mnt, "-n", "-t", "fuse.xlfs")
    assert all((drive / "bucket/file/xl.meta").is_file() for drive in site.drives)
    assert site.wait() == 0


def test_umount_refuses_a_busy_mount_unless_it_is_lazy(site):
    with open(site.bucket() / "file", "wb", buffering=0) as file:
        file.write(b"before")
        busy = site.xlfs("umount", site.mnt, check=False)
        assert busy.returncode == 1 and "in use" in busy.stderr
        assert "still in use" in site.xlfs("umount", "--lazy", site.mnt).stderr
        file.write(b" and after")
    assert site.wait() == 0
    assert (site.start().mnt / "bucket/file").read_text() == "before and after"


def test_a_stale_mount_is_explained_and_then_replaced(site):
    (site.bucket() / "file").write_text("closed")
    site.kill(leave_mount=True)
    with pytest.raises(OSError) as failure:
        os.statvfs(site.mnt)
    assert failure.value.errno == errno.ENOTCONN
    assert "stale" in site.xlfs("status", site.mnt, check=False).stderr

    site.start()
    assert (site.mnt / "bucket/file").read_text() == "closed"
    site.stop()
    assert not is_mounted(site.mnt)


def test_umount_removes_a_stale_mount_but_does_not_call_that_a_flush(site):
    site.kill(leave_mount=True)
    result = site.xlfs("umount", site.mnt, check=False)
    assert result.returncode == 1 and "journal" in result.stderr
    assert not is_mounted(site.mnt)


def test_serve_replays_the_journal(lab, site):
    (site.bucket() / "file").write_text("closed")
    site.kill()
    server = lab.site("server", drives=site, mount=False).start()
    assert server.s3().get_object(Bucket="bucket", Key="file")["Body"].read() == b"closed"
    listed = server.xlfs("versions", "--site", server.url, "bucket/file", "--json").stdout
    assert [version["size_bytes"] for version in json.loads(listed)["versions"]] == [6]
    server.stop()


def test_a_site_is_reached_by_mountpoint_config_drives_and_url(lab):
    site = lab.site("with space, and comma")
    config = site.directory / "site.toml"
    lines = [
        "\ufeffformat_version = 1  # As a Windows editor saves it.",
        'drives = ["d{1...3}", "d4"]',
        f'listen = "127.0.0.1:{site.port}"',
        'credentials_file = "keys"',
        "parity = 1",
        "noexec = true",
    ]
    config.write_bytes("\r\n".join(lines).encode())
    keys = site.directory / "keys"
    keys.write_bytes(f'XLFS_ROOT_USER={ROOT_USER}\r\nXLFS_ROOT_PASSWORD="{ROOT_PASSWORD}"'.encode())
    environment = {"XDG_CACHE_HOME": site.cache}
    run(
        XLFS,
        "mount",
        config,
        "mnt",
        "-o",
        "log_file=daemon.log",
        cwd=site.directory,
        env=environment,
    )
    lab.adopt(site.mnt)
    assert "noexec" in mount_options(site.mnt)

    status = site.status()
    assert (status["parity"], status["port"]) == (1, site.port)
    assert [drive["path"] for drive in status["drives"]] == list(map(str, site.drives))
    (cache,) = (site.cache / "xlfs" / status["deployment_id"]).glob("*.sqlite")
    assert stat.S_IMODE(cache.stat().st_mode) == 0o600
    for address in (site.bucket(), config, site.pattern, site.url):
        reply = run(XLFS, "status", address, "--json", "--credentials-file", keys).stdout
        assert json.loads(reply)["pid"] == status["pid"]

    wrong = site.xlfs("status", site.url, env={"XLFS_ROOT_PASSWORD": "not-the-one"}, check=False)
    assert (wrong.returncode, wrong.stdout) == (1, "")
    assert ROOT_PASSWORD not in site.log.read_text()
    run(XLFS, "umount", site.mnt)


@pytest.mark.root
def test_another_user_cannot_administer_through_the_mount(lab):
    site = lab.site().start("allow_other", "history=1d")
    file = site.bucket() / "file"
    for text in ("old", "new"):
        file.write_text(text)
        site.sync()
    program = shutil.copy(XLFS, lab.directory)

    for command in (["status", site.mnt], ["purge", file, "--older-than", "0", "--yes"]):
        result = run(program, *command, user="nobody", cwd="/", check=False)
        assert (result.returncode, result.stdout) == (1, "")
    assert len(site.versions(file)) == 2


def test_status_has_a_stable_shape(site):
    site.sync()
    status = site.status()
    assert (status["format_version"], status["state"], status["problems"]) == (1, "ok", [])
    assert (status["parity"], status["writable"], status["peers"]) == (2, True, [])
    assert (status["pid"], status["mountpoint"]) == (site.pids()[-1], str(site.mnt))
    assert status["unsettled"] == {"files": 0, "bytes": 0, "oldest": None, "error": None}
    assert [drive["state"] for drive in status["drives"]] == ["online"] * 4
    assert 0 < status["free_bytes"] < status["total_bytes"]

    with open(site.bucket() / "open", "wb", buffering=0) as file:
        file.write(b"only in the journal")
        assert site.status()["state"] == "syncing"
        site.sync()
        assert site.status()["state"] == "ok"


def test_status_survives_a_path_that_is_not_utf8(lab):
    site = lab.site(os.fsdecode(b"caf\xe9"), listen=False).start()
    assert site.status()["mountpoint"].endswith("caf\ufffd/mnt")
    assert "caf\ufffd/mnt" in site.xlfs("status", site.mnt).stdout


def test_sync_with_peers_fails_where_there_are_none(site):
    result = site.xlfs("sync", site.mnt, "--peers", check=False)
    assert result.returncode == 1 and "no peer" in result.stderr

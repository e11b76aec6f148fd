"""The mount and the sockets outlive the serving process, and programs notice only a pause."""

import contextlib
import ctypes
import errno
import fcntl
import http.client
import mmap
import os
import random
import shutil
import signal
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (
    ROOT_ENVIRONMENT,
    XLFS,
    Postgres,
    assert_same_tree,
    free_port,
    mount_options,
    random_bytes,
    run,
    slow,
    tool,
    wait_until,
)
from nfs_server import NfsServer
from remote_mounts import RemoteMount
from samba_server import Samba

MIB = 1 << 20
LIBC = ctypes.CDLL(None, use_errno=True)


def restart(site):
    site.xlfs("restart", site.address)


def crash(site):
    site.kill_server()


def abort(site):
    site.kill_server(signal.SIGABRT)


def drop_cached_pages(fd):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def read_all(fd):
    drop_cached_pages(fd)
    return os.pread(fd, 64 * MIB, 0)


def give_name(fd, path):
    at_fdcwd, at_symlink_follow = -100, 0x400
    source = b"/proc/self/fd/%d" % fd
    assert LIBC.linkat(at_fdcwd, source, at_fdcwd, bytes(path), at_symlink_follow) == 0


@pytest.fixture(params=["drives", "versioned", "url"])
def mounted(request, lab):
    """A daemon, and a bucket on its mount."""
    if request.param == "url":
        daemon = RemoteMount(lab, [lab.site(mount=False).start().url]).start()
        return daemon, daemon.mnt
    daemon = lab.site(options=["history=1d"] if request.param == "versioned" else []).start()
    return daemon, daemon.bucket()


def test_all_that_programs_hold_lasts(mounted):
    site, home = mounted
    large, small = random_bytes(9 * MIB), random_bytes(5000, 1)
    for name in ("removed-small", "replaced", "mapped", "locked"):
        (home / name).write_bytes(small)
    (home / "many").mkdir()
    for number in range(600):
        (home / f"many/{number:040}").touch()
    site.sync()

    with contextlib.ExitStack() as stack:

        def hold(name, flags=os.O_RDWR | os.O_CREAT):
            fd = os.open(home / name, flags, 0o600)
            stack.callback(os.close, fd)
            return fd

        held = {name: hold(name) for name in ("streamed", "appended", "scratch", "removed-small")}
        held["nameless"] = hold(".", os.O_RDWR | os.O_TMPFILE)
        held["replaced"] = hold("replaced", os.O_RDONLY)
        expected = dict.fromkeys(held, b"") | {"removed-small": small, "replaced": small}
        directory = hold("many", os.O_RDONLY)
        mapping = stack.enter_context(mmap.mmap(hold("mapped"), 0))
        fcntl.flock(hold("locked"), fcntl.LOCK_EX)
        for name in ("scratch", "removed-small"):
            (home / name).unlink()
        (home / "new").write_text("new")
        (home / "new").rename(home / "replaced")
        listing = stack.enter_context(os.scandir(home / "many"))
        listed = []

        for event in (restart, crash, abort, restart):
            for name in ("streamed", "scratch", "nameless", "appended", "removed-small"):
                more = large if name in ("streamed", "scratch", "nameless") else b"more"
                assert os.pwrite(held[name], more, len(expected[name])) == len(more)
                expected[name] += more
            mapping[:4] = event.__name__[:4].encode()
            for _ in range(120):
                listed.append(next(listing).name)
                os.unlink(listed[-1], dir_fd=directory)

            event(site)

            assert {name: read_all(fd) == expected[name] for name, fd in held.items()} == (
                dict.fromkeys(held, True)
            ), event.__name__
            with pytest.raises(BlockingIOError):
                fcntl.flock(hold("locked"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        listed += [entry.name for entry in listing]
        assert sorted(listed) == [f"{number:040}" for number in range(600)]
        give_name(held["nameless"], home / "named")
        mapping.flush()

    assert site.status()["keeper"] | {"last_crash": None} == {
        "pid": site.process.pid,
        "restarts": 2,
        "crashes": 2,
        "last_crash": None,
    }
    assert "signal 6" in site.warnings()[0]
    site.restart()
    assert (home / "streamed").read_bytes() == expected["streamed"]
    assert (home / "named").read_bytes() == expected["nameless"]
    assert (home / "appended").read_bytes() == b"more" * 4
    assert (home / "mapped").read_bytes() == b"rest" + small[4:]
    assert not (home / "scratch").exists()


def test_a_reader_keeps_what_s3_replaced_and_a_past_tree_stays(lab):
    site = lab.site(options=["history=1d"]).start()
    home, old = site.bucket(), random_bytes(3 * MIB)
    (home / "file").write_bytes(old)
    site.xlfs("snapshot", "create", site.mnt, "before")
    with (
        open(home / "file", "rb") as now,
        open(site.mnt / ".at/snapshots/before/bucket/file") as past,
    ):
        site.s3().put_object(Bucket="bucket", Key="file", Body=b"new")
        crash(site)
        assert read_all(now.fileno()) == read_all(past.fileno()) == old
        assert (home / "file").read_bytes() == b"new"
        # The kernel still hears of changes to what it cached before the crash.
        assert not (home / "other").exists()
        restart(site)
        site.s3().put_object(Bucket="bucket", Key="file", Body=b"newer")
        site.s3().put_object(Bucket="bucket", Key="other", Body=b"")
        assert (home / "file").read_bytes() == b"newer" and (home / "other").exists()


def test_s3_connections_wait(site):
    site.bucket()
    is_over = threading.Event()

    def ask():
        answers = 0
        while not is_over.is_set():
            connection = http.client.HTTPConnection("127.0.0.1", site.port)
            connection.request("GET", "/minio/health/live")
            assert connection.getresponse().status == 200
            connection.close()
            answers += 1
        return answers

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        for _ in range(3):
            restart(site)
        is_over.set()
        assert asking.result() > 3


def test_a_restart_takes_the_new_config_or_goes_on_with_the_old(lab):
    site = lab.site()
    config = site.run_config(f'bucket = "files"\nlisten = "127.0.0.1:{site.port}"\n')
    text, other_port = config.read_text(), free_port()

    def refusal(new_text):
        config.write_text(new_text)
        result = site.xlfs("restart", site.mnt, check=False)
        assert result.returncode == 1 and "goes on as it was" in result.stderr
        file.write("more")
        file.flush()
        return result.stderr

    with open(site.mnt / "open", "w") as file:
        assert "the nearest is 'history'" in refusal(text + 'histroy = "1d"\n')
        assert "bucket cannot change" in refusal(text.replace('"files"', '"other"'))
        taken = lab.site("b").start()
        assert "already in use" in refusal(text.replace(str(site.port), str(taken.port)))
        taken.stop()
        assert "site would change" in refusal(text.replace(site.pattern, taken.pattern))
        assert site.s3().get_object(Bucket="files", Key="open")

        # A crash brings back the config that was running, whatever the file says by now.
        config.write_text("nonsense")
        crash(site)
        config.write_text(text.replace(str(site.port), str(other_port)) + "parity = 1\n")
        site.xlfs("restart", config)
    assert (site.status()["port"], site.status()["parity"]) == (other_port, 1)
    assert (site.mnt / "open").read_text() == "more" * 4

    if os.geteuid() == 0:
        config.write_text(text + "ro = true\nnoexec = true\n")
        restart(site)
        assert {"ro", "noexec"} <= set(mount_options(site.mnt))
        config.write_text(text)
        restart(site)
        (site.mnt / "writable").touch()


def test_a_restart_runs_the_program_that_is_installed_now(lab):
    site, program = lab.site(), lab.directory / "xlfs"
    shutil.copy(XLFS, program)
    command = [program, "mount", "-f", site.pattern, site.mnt, "-o", f"cache_dir={site.cache}"]
    site.process = lab.spawn(*command, log=site.log, env=ROOT_ENVIRONMENT)
    wait_until(lambda: site.xlfs("status", site.mnt, check=False).returncode == 0)

    program.unlink()
    shutil.copy("/bin/false", program)
    assert "did not start" in site.xlfs("restart", site.mnt, check=False).stderr
    crash(site)
    assert os.readlink(f"/proc/{site.server_pid()}/exe") == f"{program} (deleted)"
    shutil.copy(XLFS, program)
    restart(site)
    assert os.readlink(f"/proc/{site.server_pid()}/exe") == str(program)


def test_a_call_that_crashes_the_daemon_twice_fails_alone(lab):
    site = lab.site().preload("crash_points").start()
    home = site.bucket()
    (home / "poison").symlink_to("crash-the-daemon")
    with pytest.raises(OSError) as failure:
        os.readlink(home / "poison")
    assert failure.value.errno == errno.EIO
    assert site.status()["keeper"]["crashes"] == 2
    (home / "poison").unlink()


def test_a_serving_process_that_hangs_is_replaced(lab):
    site = lab.site()
    site.env = {"WATCHDOG_USEC": 3_000_000}
    home = site.start().bucket()
    os.kill(site.server_pid(), signal.SIGSTOP)
    (home / "file").write_text("served")
    assert site.status()["keeper"]["last_crash"]["cause"].startswith("hung")


def test_calls_fail_when_no_process_can_take_over(site):
    home = site.bucket()
    (home / "closed").write_text("kept")
    pid = site.server_pid()
    os.kill(pid, signal.SIGSTOP)
    for drive in site.drives:
        drive.rename(drive.with_suffix(".away"))
        drive.touch()
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(OSError) as failure:
        (home / "other").touch()
    assert failure.value.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    assert site.wait() == 1 and "no serving process could take over" in site.log.read_text()
    for drive in site.drives:
        drive.unlink()
        drive.with_suffix(".away").rename(drive)
    site.start()
    assert (home / "closed").read_text() == "kept"


def test_an_fsync_goes_on_waiting_for_a_strict_peer(pair):
    a, b = pair
    a.xlfs("peer", "set", a.mnt, "b", "--mode", "strict")
    home = a.bucket()
    a.sync(peers=True)
    b.stop()
    with open(home / "file", "w") as file, ThreadPoolExecutor() as pool:
        file.write("confirmed")
        file.flush()
        syncing = pool.submit(os.fsync, file.fileno())
        wait_until(lambda: any(call["waits_for"] == "a peer" for call in a.top()["slow"]))
        for event in (restart, crash):
            event(a)
            wait_until(lambda: any(call["waits_for"] == "a peer" for call in a.top()["slow"]))
            assert not syncing.done()
        b.start()
        syncing.result()
    assert (b.mnt / "bucket/file").read_text() == "confirmed"


@pytest.mark.root
def test_the_mount_is_an_overlays_upper_layer(lab, site):
    home, lower, merged = site.bucket(), lab.directory / "lower", lab.directory / "merged"
    for directory in (home / "upper", home / "work", lower / "directory", merged):
        directory.mkdir(parents=True)
    for name in ("moved", "removed", "edited", "directory/file"):
        (lower / name).write_text(name)
    layers = f"lowerdir={lower},upperdir={home}/upper,workdir={home}/work"
    run("mount", "-t", "overlay", "overlay", "-o", layers, merged)
    try:
        (merged / "moved").rename(merged / "arrived")
        (merged / "removed").unlink()
        crash(site)
        with open(merged / "edited", "a") as file:
            file.write("!")
        shutil.rmtree(merged / "directory")
        (merged / "directory").mkdir()
        assert sorted(os.listdir(merged)) == ["arrived", "directory", "edited"]
        assert (merged / "edited").read_text() == "edited!" and not os.listdir(merged / "directory")
    finally:
        run("umount", merged)
    site.restart()
    whiteout = os.lstat(home / "upper/moved")
    assert stat.S_ISCHR(whiteout.st_mode) and whiteout.st_rdev == 0


@pytest.mark.root
@pytest.mark.time_limit(600)
@pytest.mark.parametrize(("events", "has_nfs"), [(4, False), pytest.param(50, True, marks=slow)])
def test_programs_run_through_restarts_and_kills(lab, events, has_nfs):
    site = lab.site(options=["history=1h", *Postgres.MOUNT_OPTIONS]).start()
    home, sent = site.bucket(), lab.directory / "sent"
    for directory in (home / "smb", home / "nfs", home / "fio", sent):
        directory.mkdir()
    for number in range(30):
        (sent / f"{number}").write_bytes(random_bytes(3000 * number**2, number))
    (lab.directory / "note").write_bytes(note := random_bytes(3000))
    shutil.copy(sent / "29", home / "nfs/large")
    postgres = Postgres(lab, home / "database")
    postgres.create()
    database = postgres.start()
    postgres.run("pgbench", "--initialize", "--quiet")
    nfs = NfsServer(lab, home / "nfs") if has_nfs else None
    transactions = []

    def use_database(_):
        postgres.run("pgbench", "--no-vacuum", "--client=2", "--transactions=100")
        transactions.append(200)

    def use_samba(number):
        samba.client(f"lcd {sent}; mkdir {number}; cd {number}; mput *")
        for file in sent.iterdir():
            assert (home / f"smb/{number}" / file.name).read_bytes() == file.read_bytes()
        shutil.rmtree(home / f"smb/{number}")

    def use_nfs(number):
        # This client cannot write more over version 4, to any server.
        run(tool("nfs-cp"), lab.directory / "note", nfs.url(number))
        assert run(tool("nfs-cat"), nfs.url(number), text=False).stdout == note
        large = run(tool("nfs-cat"), nfs.url("large"), text=False).stdout
        assert large == (sent / "29").read_bytes()

    def use_fio(number):
        common = ["--verify=crc32c", "--verify_fatal=1", "--size=8m", f"--randseed={number}"]
        jobs = ["--name=random", "--rw=randwrite", "--bs=4k", "--direct=1"]
        jobs += ["--name=stream", "--rw=write", "--bs=256k"]
        run(tool("fio"), f"--directory={home}/fio", *common, *jobs, cwd=lab.directory)

    is_over = threading.Event()

    def repeat(work):
        rounds = 0
        while not is_over.is_set():
            work(rounds := rounds + 1)
        return rounds

    chance = random.Random(1)
    with Samba(lab, home / "smb") as samba, ThreadPoolExecutor(4) as pool:
        works = [use_database, use_samba, use_fio] + [use_nfs] * has_nfs
        running = {work.__name__: pool.submit(repeat, work) for work in works}
        try:
            for event in chance.sample([restart, crash] * events, 2 * events):
                # The moment of each event is random. Nothing waits for this time to pass.
                is_over.wait(chance.random() * 0.6)
                event(site)
        finally:
            is_over.set()
        print({name: future.result() for name, future in running.items()})

    assert postgres.pgbench_books() == (sum(transactions), True)
    database.send_signal(signal.SIGINT)
    assert database.wait(timeout=120) == 0
    if nfs:
        nfs.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            nfs.process.wait(timeout=60)
    keeper = site.status()["keeper"]
    assert (keeper["restarts"], keeper["crashes"]) == (events, events)
    run("cp", "-a", home, lab.directory / "as-seen")
    site.restart()
    assert_same_tree(lab.directory / "as-seen", home)
    postgres.run("pg_checksums", "--check", "-D", postgres.data)

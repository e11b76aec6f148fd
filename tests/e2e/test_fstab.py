"""mount(8), umount(8) and /etc/fstab, on a host of the test's own."""

import pytest

from harness import Procedure, wait_until

pytestmark = pytest.mark.root


@pytest.fixture
def host(network):
    """With the manual's line in its fstab."""
    host = network.boot("first")
    with Procedure("mount.xlfs.8", "FSTAB") as steps:
        host.path("/etc/fstab").write_text(steps.take())
    host.run("mkdir /mnt/files")
    return host


def mounts(host):
    return [line.split() for line in host.output("cat /proc/mounts").splitlines() if "xlfs" in line]


def test_mount_a_twice_mounts_once_and_umount_waits_for_the_flush(host):
    # The mount table must spell the source as fstab does, not as the link resolves.
    host.run("ln -s /data /disks; sed -i s,^/data,/disks, /etc/fstab")
    assert host.run("mount -a; mount -a").stderr == ""
    ((source, mountpoint, kind, options, *_),) = mounts(host)
    assert (source, mountpoint, kind) == ("/disks/d{1...4}", "/mnt/files", "fuse.xlfs")
    assert {"allow_other", "nosuid", "nodev"} <= set(options.split(","))
    assert "_netdev" in host.output("findmnt --mtab --output OPTIONS /mnt/files")
    again = host.run("mount /mnt/files", check=False)
    assert again.returncode == 32 and "already mounted" in again.stderr

    stored = host.output("""
        for number in {1..200}; do echo $number >/mnt/files/$number; done
        umount /mnt/files
        echo /data/d?/files/*/xl.meta
    """)
    assert len(stored.split()) == 4 * 200
    assert not host.succeeds("touch /mnt/files/lost")


def test_suid_and_dev_take_effect_though_mount_does_not_pass_them_on(host):
    def options_after(command):
        host.run(command)
        options = set(mounts(host)[0][3].split(","))
        host.run("umount /mnt/files")
        return options & {"nosuid", "nodev"}

    source = "'/data/d{1...4}' /mnt/files"
    assert options_after(f"mount -t fuse.xlfs -o suid,dev {source}") == set()
    assert options_after(f"mount -t xlfs -odev,suid,nosuid {source}") == {"nosuid"}
    host.run("sed -i 's/nofail/&,suid/' /etc/fstab")
    assert options_after("mount /mnt/files") == {"nodev"}
    assert options_after(f"mount -t xlfs -o guard {source}") == {"nosuid", "nodev"}


def test_systemd_mounts_the_line_and_flushes_when_it_unmounts(host):
    host.run("""
        systemctl daemon-reload
        systemctl start mnt-files.mount
        echo stored >/mnt/files/note
        systemctl stop mnt-files.mount
        test -f /data/d1/files/note/xl.meta
    """)
    assert mounts(host) == []
    assert "stopped cleanly" in host.output("journalctl --sync; journalctl -t xlfs")
    host.run("sed -i 's|nofail|&,noformat,x-systemd.after=/data/d1|' /etc/fstab")
    assert host.output("mount /mnt/files; cat /mnt/files/note") == "stored\n"


@pytest.mark.parametrize("user", ["root", "alice"])
def test_a_mount_from_fstab_or_by_hand_outlasts_a_restart_and_a_crash(host, user):
    host.add_user("alice", 1500)
    mount = "mount /mnt/files; ln -s /mnt/files ." if user == "root" else "mkdir files"
    script = f"""
        {mount}
        test -L files || xlfs mount drive files -o bucket=files
        exec 3>files/open
        echo one >&3
        xlfs restart files/
        echo two >&3
        pkill --signal KILL --exact xlfs-server
        echo three >&3
        exec 3>&-
        cat files/open
        umount files/
    """
    assert host.output(script, user=user) == "one\ntwo\nthree\n"
    wait_until(lambda: not host.succeeds("pgrep --runstates R,S,D xlfs"), "the daemon to end")


def test_mount_replaces_a_stale_mount(host):
    host.run("mount /mnt/files; echo closed >/mnt/files/note")
    pid = host.json("xlfs status /mnt/files --json")["keeper"]["pid"]
    host.run(f"kill -KILL {pid}; while stat -f /mnt/files; do :; done")
    assert host.output("mount /mnt/files; cat /mnt/files/note") == "closed\n"
    assert len(mounts(host)) == 1


@pytest.mark.parametrize("user", ["root", "alice"])
def test_umount_runs_the_helper_however_the_mount_was_made(host, user):
    host.add_user("alice", 1500)
    host.run("mkdir files; xlfs mount drive files", user=user)
    pid = host.json(f"xlfs status ~{user}/files --json")["keeper"]["pid"]
    host.run(f"kill -KILL {pid}; while stat -f files; do :; done", user=user)
    host.run("xlfs mount drive files", user=user)
    busy = host.run("cd files; umount ~/files", user=user, check=False)
    assert busy.stderr.startswith("xlfs: ") and "in use" in busy.stderr
    if user != "root":
        assert "needs root" in host.run("xlfs umount --force files", user=user, check=False).stderr
    host.run("umount ~/files", user=user)
    wait_until(lambda: not host.succeeds("grep files /run/mount/utab"), "the entry to go")


def test_mount_t_and_its_flags(host):
    def refusal(arguments):
        result = host.run(f"mount -t xlfs {arguments}", check=False)
        return result.returncode, result.stderr

    host.run("mount --fake -t xlfs /data/d1 /mnt/files; test -z $(ls -A /data/d1)")
    assert mounts(host) == []
    status, message = refusal("-s /data/d1 /mnt/files -o bukcet=files")
    assert status == 1 and "the nearest is 'bucket'" in message
    status, message = refusal("/data/d1 /mnt/files -o noformat")
    assert status == 32 and "holds no site" in message

    for kind in ("xlfs", "fuse.xlfs"):
        host.run(f"mkdir -p '/mnt/a b'; mount -v -n -t {kind} /data/d1 '/mnt/a b' -o ro,noatime")
        assert {"ro", "noatime"} <= set(mounts(host)[0][3].split(","))
        assert "remount is not" in host.run("mount -o remount,rw '/mnt/a b'", check=False).stderr
        assert "in use" in host.run("cd '/mnt/a b'; umount '/mnt/a b'", check=False).stderr
        host.run("umount -v '/mnt/a b'")
        assert mounts(host) == []


def test_a_user_mounts_and_unmounts_without_root(host):
    host.add_user("alice", 1500)
    with Procedure("mount.xlfs.8", "WITHOUT ROOT") as steps:
        host.path("/etc/fstab").write_text(steps.take())
    script = """
        mkdir drive files
        mount ~/files
        echo mine >files/note
        umount ~/files
        test -f drive/files/note/xl.meta
        xlfs mount drive files -o bucket=files,guard
        stat --format %U files/note
        xlfs umount files
        touch files/lost || echo guarded
        xlfs mount drive files || echo refused
        xlfs unguard files
        touch files/plain
    """
    result = host.run(script, user="alice")
    assert result.stdout == "alice\nguarded\nrefused\n"
    assert "xlfs unguard" in result.stderr

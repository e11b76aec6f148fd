"""The daemon as a service: its notifications, the guard, and the units under real systemd."""

import errno
import os
import socket

import pytest

from harness import XLFS, Procedure, is_mounted, run, tool, wait_until
from harness.commands import PATIENCE


def test_the_notify_socket_hears_of_readiness_liveness_reload_and_stop(lab):
    site = lab.site()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(lab.directory / "notify"))
        manager.settimeout(60 * PATIENCE)
        site.env = {"NOTIFY_SOCKET": lab.directory / "notify", "WATCHDOG_USEC": 6_000_000}

        def next_but_pings():
            while (message := manager.recv(4096).decode()) == "WATCHDOG=1":
                pass
            return message

        site.run_config("", wait=False)
        assert next_but_pings() == f"READY=1\nSTATUS=Mounted at {site.mnt}"
        assert is_mounted(site.mnt)
        (site.bucket() / "file").write_text("flushed")
        assert [manager.recv(4096) for _ in range(3)] == [b"WATCHDOG=1"] * 3

        site.xlfs("restart", site.mnt)
        assert next_but_pings().startswith("RELOADING=1\nMONOTONIC_USEC=")
        assert next_but_pings().startswith("READY=1\n")
        site.process.terminate()
        assert next_but_pings().startswith("STOPPING=1\n")
    assert site.wait() == 0
    assert all((drive / "bucket/file/xl.meta").is_file() for drive in site.drives)


def test_systemd_analyze_accepts_the_units_of_any_prefix(tmp_path):
    prefix = tmp_path / "a prefix"
    run(tool("cmake"), "--install", XLFS.parent, "--prefix", prefix)
    environment = {"MANPATH": prefix / "share/man", "XDG_RUNTIME_DIR": tmp_path}
    for scope, directory in (("--system", "lib/systemd/system"), ("--user", "share/systemd/user")):
        unit = prefix / directory / "xlfs@.service"
        command = [tool("systemd-analyze"), scope, "verify", "--recursive-errors=no", unit]
        result = run(*command, env=environment)
        assert "xlfs" not in result.stdout + result.stderr
        assert f'ExecStart="{prefix}/bin/xlfs" run' in unit.read_text()


@pytest.mark.root
def test_even_a_failed_start_guards_the_mountpoint(lab):
    site = lab.site()
    (site.mnt / "stray").touch()
    site.run_config("noformat = true\n", wait=False)
    assert site.wait() == 1 and "holds no site" in site.log.read_text()
    assert not any(any(drive.iterdir()) for drive in site.drives)
    with pytest.raises(OSError) as failure:
        (site.mnt / "backup").mkdir()
    assert failure.value.errno == errno.EPERM

    site.run_config("")
    assert "the mount hides them" in site.log.read_text()
    assert "is mounted" in site.xlfs("unguard", site.mnt, check=False).stderr
    site.stop()
    site.xlfs("unguard", site.mnt)
    (site.mnt / "stray").unlink()

    site.run_config("noformat = true\nguard = false\n")
    site.stop()
    assert os.access(site.mnt, os.W_OK)


@pytest.mark.root
def test_the_guard_says_so_where_it_cannot_stop_root(network):
    host = network.boot("first")
    result = host.run("""
        mount -t ramfs ramfs /mnt
        xlfs mount /data/d1 /mnt -o guard
        xlfs umount /mnt
        stat --format %A /mnt
    """)
    assert "all users but root" in result.stderr and result.stdout == "dr-xr-xr-x\n"


def show(host, name, unit="xlfs@files"):
    return host.output(f"systemctl show --value --property {name} {unit}").strip()


@pytest.mark.root
def test_the_life_of_the_service(network):
    host = network.boot("first")
    with Procedure("xlfs-service.7", "THE SERVICE") as steps:
        steps.run(host)
    assert show(host, "StatusText") == "Mounted at /mnt/files"
    assert show(host, "MainPID") == str(host.json("xlfs status /mnt/files --json")["keeper"]["pid"])

    host.run("echo 'log_levl = \"debug\"' >>/etc/xlfs/files.toml")
    assert not host.succeeds("systemctl reload xlfs@files")
    host.run("""
        sed -i 's/log_levl/parity = 1\\nlog_level/' /etc/xlfs/files.toml
        echo 'listen = "127.0.0.1:9000"' >>/etc/xlfs/files.toml
        printf 'XLFS_ROOT_USER=admin\\nXLFS_ROOT_PASSWORD=from-a-file\\n' >/etc/xlfs/files.env
        exec 3>/mnt/files/held
        systemctl reload xlfs@files
        echo through >&3
    """)
    assert host.json("xlfs status /mnt/files --json")["parity"] == 1
    assert show(host, "StatusText") == "Mounted at /mnt/files, listening on 127.0.0.1:9000"

    def journal(priority):
        return host.output(f"journalctl -t xlfs -o cat -p {priority}..{priority}").splitlines()

    wait_until(lambda: "admin: restarting, with the mount kept" in journal("info"))
    (error,) = journal("err")
    assert "the nearest is 'log_level'" in error

    # The file is still open, so nothing but the stop can have stored it.
    host.run("""
        exec 3>/mnt/files/open
        echo flushed >&3
        systemctl stop xlfs@files
        test -f /data/d1/files/open/xl.meta
    """)
    assert show(host, "Result") == "success"
    assert "Operation not permitted" in host.run("touch /mnt/files/lost", check=False).stderr
    assert host.output("systemctl start xlfs@files; cat /mnt/files/open") == "flushed\n"

    with Procedure("xlfs-service.7", "THE GUARD") as steps:
        steps.run(host)


@pytest.mark.root
def test_the_watchdog_replaces_a_daemon_that_hangs(network):
    host = network.boot("first")
    host.run(f"""
        mkdir /etc/systemd/system/xlfs@.service.d
        printf '[Service]\\nWatchdogSec={3 * PATIENCE}s\\nRestartSec=0\\n' \\
            >/etc/systemd/system/xlfs@.service.d/quick.conf
    """)
    with Procedure("xlfs-service.7", "THE SERVICE") as steps:
        steps.run(host)
    host.run("echo closed >/mnt/files/note; systemctl kill --signal STOP xlfs@files")
    wait_until(lambda: "Watchdog timeout" in host.output("journalctl -u xlfs@files"))
    wait_until(lambda: show(host, "NRestarts") != "0" and show(host, "ActiveState") == "active")
    assert host.output("cat /mnt/files/note") == "closed\n"
    assert host.output("grep -c /mnt/files /proc/mounts") == "1\n"


@pytest.mark.root
def test_a_site_without_a_mount_and_mounts_of_its_url(network):
    host = network.boot("first")
    host.run("""
        mkdir /etc/xlfs
        cd /etc/xlfs
        printf 'drives = "/data/d1"\\nlisten = "127.0.0.1:9000"\\n' >s3.toml
        printf 'XLFS_ROOT_USER=admin\\nXLFS_ROOT_PASSWORD=from-a-file\\n' >s3.env
        systemctl start xlfs@s3
    """)
    status = host.json(
        "xlfs status http://127.0.0.1:9000 --credentials-file /etc/xlfs/s3.env --json"
    )
    assert (status["mountpoint"], status["port"]) == (None, 9000)

    host.run("""
        mkdir /mnt/service /mnt/fstab ~/.aws
        cd /etc/xlfs
        printf 'urls = "http://127.0.0.1:9000"\\nmountpoint = "/mnt/service"\\n' >client.toml
        printf 'AWS_ACCESS_KEY_ID=admin\\nAWS_SECRET_ACCESS_KEY=from-a-file\\n' >client.env
        systemctl start xlfs@client
        mkdir /mnt/service/bucket
        echo sent >/mnt/service/bucket/note
        xlfs status client.toml
        systemctl stop xlfs@client

        printf '[site]\\naws_access_key_id=admin\\naws_secret_access_key=from-a-file\\n' \\
            >~/.aws/credentials
        echo 'http://127.0.0.1:9000 /mnt/fstab xlfs profile=site,bucket=bucket,_netdev' >/etc/fstab
        systemctl daemon-reload
        systemctl start mnt-fstab.mount
        mount -a
    """)
    assert host.output("cat /mnt/fstab/note; umount /mnt/fstab") == "sent\n"
    assert "from-a-file" not in host.output("journalctl; systemctl show xlfs@s3 xlfs@client")


@pytest.mark.root
def test_a_user_runs_the_service_without_root(network):
    host = network.boot("first")
    host.add_user("alice", 1500)
    host.run("""
        install -d -o alice -m 700 /run/user/1500
        mkdir /etc/systemd/system/user@.service.d
        printf '[Service]\\nPAMName=\\nEnvironment=XDG_RUNTIME_DIR=/run/user/%%i\\n' \\
            >/etc/systemd/system/user@.service.d/no-login.conf
        systemctl start --job-mode ignore-dependencies user@1500
    """)
    with Procedure("xlfs-service.7", "WITHOUT ROOT") as steps:
        script = f"""
            export XDG_RUNTIME_DIR=/run/user/1500\n{steps.take()}
            echo mine >files/note
            systemctl --user stop xlfs@files
            touch files/lost || echo guarded
            systemctl --user start xlfs@files
            cat files/note
        """
    assert host.output(script, user="alice") == "guarded\nmine\n"

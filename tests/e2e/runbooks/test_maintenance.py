"""Repairing a site, changing its root password, and upgrading it."""

from pathlib import Path

from harness import random_bytes, run, slow, tool, wait_until

from .steps import ON_BOOTED_HOSTS, copy_between, mc, root_account, runbook, set_up_site, status

pytestmark = ON_BOOTED_HOSTS


def test_undoing_damage_and_freeing_space(first):
    first.run("""
        cd /mnt/files
        mkdir projects
        echo good | tee report.txt projects/plan
        xlfs sync .
    """)
    then = first.output("date --utc +%FT%T.%NZ").strip()
    first.run("cd /mnt/files; echo bad >report.txt; rm projects/plan; xlfs sync .")
    good = first.json("xlfs versions /mnt/files/report.txt --json")["versions"][-1]["version_id"]
    with runbook("UNDO A DELETION OR A BAD CHANGE") as steps:
        assert good in steps.run(first, VERSION=good)
        steps.run(first, TIME=then)
    assert first.output("cd /mnt/files; cat report.txt projects/plan") == "good\ngood\n"

    with runbook("THE DRIVES ARE FULL") as steps:
        steps.run(first, AGE="0")
    assert len(first.json("xlfs versions /mnt/files/report.txt --json")["versions"]) == 1


def test_bitrot_and_a_dead_drive(first):
    data = random_bytes(3 << 20)
    first.path("/mnt/files/large").write_bytes(data)
    first.run("xlfs sync /mnt/files")
    (shard,) = first.path("/data/d2/files/large").glob("*/part.1")
    whole = shard.read_bytes()
    shard.write_bytes(whole[:100] + b"rot" + whole[103:])
    with runbook("CHECK FOR BITROT") as steps:
        steps.run(first)
    assert shard.read_bytes() == whole

    image = first.directory / "disk.img"
    run("truncate", "--size", "2G", image)
    device = run(tool("losetup"), "--find", "--show", image).stdout.strip()
    try:
        first.copy_in(device)
        with runbook("REPLACE A DRIVE") as steps:
            steps.run(first, NEW=Path(device).name)
    finally:
        # It goes when its host does.
        run(tool("losetup"), "--detach", device)
    assert first.output("findmnt --noheadings --output FSTYPE /data/d2") == "ext4\n"
    assert shard.read_bytes() == whole
    assert [drive["state"] for drive in status(first)["drives"]] == ["online"] * 4


@slow
def test_a_crash(first):
    first.run("echo closed >/mnt/files/note; systemctl kill --signal KILL xlfs@files")
    wait_until(lambda: "not connected" in first.run("stat -f /mnt/files", check=False).stderr)
    wait_until(lambda: first.succeeds("systemctl is-active xlfs@files && xlfs status /mnt/files"))
    with runbook("THE DAEMON DIED") as steps:
        assert "status=9/KILL" in steps.run(first)
    assert first.output("cat /mnt/files/note") == "closed\n"


def test_changing_the_root_password(network, first):
    accounts = ["ann:ann-secret", "backup:backup-secret"]

    def can_read(host, account):
        return mc(host, account, "cat", "site/files/ledger", check=False).stdout == "paid\n"

    def change_password(host, steps):
        old = root_account(host)
        steps.run(host)
        assert "State:" in steps.run(host)
        assert not can_read(host, old)
        assert all(can_read(host, account) for account in [root_account(host), *accounts])
        assert host.output("stat -c %a /etc/xlfs/credentials") == "600\n"

    second = set_up_site(network, "second")
    with runbook("ADD A SECOND SITE") as joining:
        joining.run(first)
        # The master key shares the file that the runbook edits.
        first.run(
            "echo XLFS_KMS_SECRET_KEY=key1:$(head -c 32 /dev/urandom | base64) "
            ">>/etc/xlfs/credentials"
        )
        listen = joining.take()
        first.run(listen)
        for command in (
            "encrypt set sse-s3 site/files",
            "admin user add site ann ann-secret",
            "admin policy attach site readwrite --user ann",
            "admin user svcacct add site admin --access-key backup --secret-key backup-secret",
        ):
            mc(first, root_account(first), *command.split())
        first.run("echo paid >/mnt/files/ledger")
        assert "SSE-S3" in mc(first, root_account(first), "stat", "site/files/ledger").stdout

        # A site without peers has no use for the runbook's last step.
        change_password(first, runbook("CHANGE THE ROOT PASSWORD"))

        copy_between(first, second, "/etc/xlfs/credentials")
        second.run(listen)
        joining.run(first)

    for host, peer in ((first, second), (second, first)):
        with runbook("CHANGE THE ROOT PASSWORD") as steps:
            change_password(host, steps)
            assert can_read(peer, root_account(peer))
            host.run(f"echo after >/mnt/files/from-{host.name}")
            steps.run(host)
        assert peer.output(f"cat /mnt/files/from-{host.name}") == "after\n"


@slow
def test_an_upgrade(first, second, package):
    first.copy_in("/var/lib/dpkg/status", "/etc/dpkg")
    first.run("mkdir -p /var/lib/dpkg/{info,updates} /var/{log,cache,lib}/apt /etc/apt/apt.conf.d")
    run("cp", package, first.path("/root"))
    old_daemon = status(first)["pid"]
    first.run("""
        systemd-run --unit appender --working-directory /mnt/files bash -ec \\
            'exec >>log; for ((line = 1; ; line++)); do echo $line; sleep 0.01; done'
    """)
    wait_until(lambda: first.succeeds("test -s /mnt/files/log"), "the appender")
    with runbook("UPGRADE") as steps:
        assert status(first)["version"] in steps.run(first).splitlines()[-1]
    count = len(first.output("cat /mnt/files/log").split())
    wait_until(lambda: len(first.output("cat /mnt/files/log").split()) > count, "more lines")
    lines = first.output("systemctl stop appender; cat /mnt/files/log").split()
    assert lines == [str(number + 1) for number in range(len(lines))]
    new_daemon = status(first)["pid"]
    assert new_daemon != old_daemon
    assert first.output(f"dpkg --search $(readlink /proc/{new_daemon}/exe)").startswith("xlfs:")
    first.run("echo after >/mnt/files/note; xlfs sync /mnt/files --peers")
    assert second.output("cat /mnt/files/note") == "after\n"

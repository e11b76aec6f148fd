"""Each section of xlfs-runbooks(7), with its commands as they are written."""

import os
import re
import shutil
from pathlib import Path

import pytest

from adopted_objects import COMPRESSING, master_key, prose
from harness import REAL_TREE, XLFS, Procedure, random_bytes, run, slow, tool, wait_until
from harness.hosts import ADDRESSES
from harness.manual import code_blocks, sections

PAGE = "xlfs-runbooks.7"
pytestmark = [pytest.mark.root, pytest.mark.time_limit(300)]


def runbook(heading):
    return Procedure(PAGE, heading)


def set_up_site(network, name):
    host = network.boot(name)
    with runbook("SET UP A SITE") as steps:
        steps.run(host)
    return host


def copy_between(source, target, path):
    run("cp", "-a", source.path(path), target.path(path).parent)


def status(host):
    return host.json("xlfs status /mnt/files --json")


@pytest.fixture
def first(network):
    return set_up_site(network, "first")


@pytest.fixture
def second(network, first):
    """The peer of `first`, which held a file before they were joined."""
    first.run("echo early >/mnt/files/early")
    second = set_up_site(network, "second")
    with runbook("ADD A SECOND SITE") as steps:
        steps.run(first)
        copy_between(first, second, "/etc/xlfs/credentials")
        steps.run(first, second)
        steps.run(first)
    assert second.output("cat /mnt/files/early") == "early\n"
    return second


def test_every_runbook_is_run_here():
    tested = set(re.findall(r'runbook\("(.*)"\)', Path(__file__).read_text()))
    assert {heading for heading, text in sections(PAGE).items() if code_blocks(text)} <= tested


def test_moving_a_file_server_in(first):
    run("cp", "-a", REAL_TREE / "netfilter", first.path("/srv/old"))
    first.run("cd /srv/old; echo 1 >a; ln a b; ln -s a c; setfacl -m u:nobody:r a; echo 2 >gone")
    with runbook("MOVE A FILE SERVER IN") as steps:
        steps.run(first)
        first.run("cd /srv/old; echo more >>a; rm gone")
        assert steps.run(first) == ""
    assert first.output("cat /mnt/files/b") == "1\nmore\n"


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


def test_an_outage_and_its_conflicts(first, second):
    first.run("echo agreed >/mnt/files/report.txt; xlfs sync /mnt/files --peers")
    first.run("xlfs peer set /mnt/files second --mode strict")
    second.run("systemctl stop xlfs@files")
    first.run("echo first >/mnt/files/report.txt")
    with runbook("A PEER IS DOWN") as steps:
        wait_until(lambda: status(first)["peers"][0]["owed_count"], "the file to settle")
        assert "report.txt" in steps.run(first)
        steps.run(first)
        first.run("sync /mnt/files/report.txt")
        steps.run(first)
        first.run("systemctl stop xlfs@files")
        second.run("systemctl start xlfs@files; echo second >/mnt/files/report.txt")
        second.run("xlfs sync /mnt/files")
        first.run("systemctl start xlfs@files")
        steps.run(first)

    with runbook("SETTLE CONFLICTS") as steps:
        listing = steps.run(second, first)
        (conflict,) = first.json("xlfs conflicts /mnt/files --json")["conflicts"]
        (loser,) = conflict["losers"]
        assert loser["time"] in listing and loser["version_id"] in listing
        assert steps.run(first, TIME=loser["time"]) == "first\n"
        steps.run(first, VERSION=loser["version_id"])
    first.run("xlfs sync /mnt/files --peers")
    assert second.output("cat /mnt/files/report.txt") == "first\n"
    assert second.json("xlfs conflicts /mnt/files --json")["count"] == 0


@slow
def test_promoting_a_site_and_rebuilding_the_lost_one(network, first, second):
    with runbook("PROMOTE A SITE") as steps:
        steps.run(second)
        assert not second.succeeds("touch /mnt/files/refused")
        first.run("mkdir /mnt/files/db; echo rows >/mnt/files/db/table")
        steps.run(second)
        assert not first.succeeds("touch /mnt/files/refused")
        first.destroy()
        steps.run(second)
        assert "db" in steps.run(second)
    second.run("echo more >>/mnt/files/db/table")

    third = network.boot("third")
    with runbook("REBUILD A LOST SITE") as steps:
        steps.run(second)
        copy_between(second, third, "/etc/xlfs")
        steps.run(third)
        steps.run(second)
        steps.run(second)
    assert third.output("cat /mnt/files/early /mnt/files/db/table") == "early\nrows\nmore\n"
    assert [peer["name"] for peer in status(second)["inbound"]] == ["third"]


class Database:
    """PostgreSQL in /mnt/files/db of a host."""

    def __init__(self, host):
        self.host = host
        self.programs = Path(tool("initdb")).resolve().parent
        host.add_user("dba", 1600)

    def run(self, command):
        return self.host.output(f"PATH={self.programs}:$PATH; {command}", user="dba")

    def start(self):
        options = "-k /tmp -c listen_addresses="
        self.run(f"pg_ctl start --wait -t 120 -D /mnt/files/db -o '{options}' -l log >/dev/null")

    def stop(self):
        self.run("pg_ctl stop -D /mnt/files/db")

    def ask(self, query):
        return self.run(f"psql -h /tmp -XAt -c '{query}' postgres").strip()

    def rows(self):
        return int(self.ask("SELECT count(*) FROM orders"))


@pytest.mark.time_limit(600)
def test_a_database_fails_over_and_back(first, second):
    old, new = Database(first), Database(second)
    promotion = runbook("PROMOTE A SITE")
    promotion.run(second)
    first.run("install -d -o dba -g dba -m 700 /mnt/files/db")
    old.run("initdb --data-checksums --auth=trust -D /mnt/files/db")
    old.start()
    old.ask("CREATE TABLE orders AS SELECT generate_series(1, 1000) AS n")
    old.ask("CHECKPOINT")
    table = old.ask("SELECT pg_relation_filepath($$orders$$)")
    first.run("xlfs sync /mnt/files --peers")
    with runbook("REHEARSE A RECOVERY") as steps:
        steps.run(second)
        assert "| succeeded |" in steps.run(second)

    first.run("ip link set eth0 down")
    old.ask("DELETE FROM orders WHERE n <= 400")
    old.ask("CHECKPOINT")
    first.run("pkill -KILL --uid dba; systemctl kill --signal KILL xlfs@files")
    first.run("systemctl stop xlfs@files")
    with promotion as steps:
        assert "--take-over" in steps.take()
        steps.run(second)
        steps.run(second)
    new.start()
    assert new.rows() == 1000
    new.ask("INSERT INTO orders VALUES (1001)")

    first.run("ip link set eth0 up")
    with runbook("FAIL BACK") as steps:
        steps.run(first)
        assert status(first)["role"] == "passive"
        assert f"db/{table}" in steps.run(second)
        # Without its cache, the server shows what the files hold.
        new.stop()
        new.start()
        assert new.rows() == 1001
        assert second.run("xlfs status /mnt/files --check", check=False).returncode == 1
        steps.run(second)
        new.stop()
        steps.run(first)
    old.run("pg_checksums --check -D /mnt/files/db")
    old.start()
    assert old.rows() == 1001
    old.stop()
    assert [status(host)["role"] for host in (first, second)] == ["active", "passive"]
    for host in (first, second):
        wait_until(lambda host=host: host.succeeds("xlfs status /mnt/files --check"), "OK")


@slow
def test_a_load_balancer(network, first, second):
    tool("haproxy")
    third = network.boot("third")
    third.add_service("haproxy", "/etc/haproxy", "/var/lib/haproxy")
    with runbook("PUT A LOAD BALANCER IN FRONT") as steps:
        steps.run(third)
    copy_between(first, third, "/etc/xlfs")
    curl = """
        . /etc/xlfs/credentials
        curl --fail --silent --show-error --aws-sigv4 aws:amz:us-east-1:s3 \\
            --user $XLFS_ROOT_USER:$XLFS_ROOT_PASSWORD -H x-amz-content-sha256:UNSIGNED-PAYLOAD \\
            http://third.example:9000/files/"""
    third.run(f"head -c 20M /dev/urandom >sent; {curl}large --upload-file sent")
    first.run("test -s /mnt/files/large; xlfs sync /mnt/files --peers")

    # The daemon still answers, so only the health check can tell.
    first.run("find /data/d[123] -mindepth 1 -delete")
    wait_until(lambda: third.succeeds(f"{curl}again --upload-file sent"), "the failover", 90)
    assert second.succeeds("cmp /mnt/files/large /mnt/files/again")
    third.run(f"{curl}large | cmp - sent")


def test_samba(network, first):
    tool("smbd")
    client = network.boot("second")
    client.copy_in("/etc/samba")
    first.add_service("smbd", "/etc/samba", "/etc/pam.d")
    first.run("mkdir -p /var/lib/samba/private /var/{log,cache}/samba /run/samba")
    first.add_user("alice", 1500)
    first.run("echo 'alice:*:20000::::::' >/etc/shadow")
    with runbook("SHARE OVER SAMBA") as steps:
        steps.run(first)
        first.run(steps.take(), input="a-password\na-password\n")
        session = "export PASSWD=a-password\n" + steps.take()
    assert "hosts" in client.output(session)
    assert first.output("cmp /etc/hosts /mnt/files/alice/hosts; stat -c %U /mnt/files/alice/*") == (
        "alice\n"
    )

    with runbook("LET WINDOWS USERS RESTORE FILES") as steps:
        steps.run(first)
        first.run("echo spoilt >/mnt/files/alice/hosts")
        listing = client.output("export PASSWD=a-password\n" + steps.take())
        (stamp,) = re.findall(r"@GMT-[-.\d]+", listing)
        client.run("export PASSWD=a-password\n" + steps.take(STAMP=stamp))
    client.run("cmp /etc/hosts old-hosts")

    samba = first.output("systemctl show --property MainPID smbd")
    first.run("rm /mnt/files/alice/hosts; systemctl reload xlfs@files")
    client.run(session)
    assert first.output("systemctl show --property MainPID smbd") == samba
    first.run("test -s /mnt/files/alice/hosts; systemctl stop xlfs@files")
    assert not first.succeeds("systemctl is-active smbd")


@slow
def test_nfs(network, first):
    tool("ganesha.nfsd")
    tool("nfs-ls")
    client = network.boot("second")
    first.add_service(
        "nfs-ganesha",
        "/etc/ganesha",
        "/etc/default/nfs-ganesha",
        "/etc/netconfig",
        "/etc/idmapd.conf",
    )
    first.run("mkdir -p /var/log/ganesha /var/lib/nfs/ganesha; install -d -m 777 /mnt/files/public")
    with runbook("SHARE OVER NFS") as steps:
        steps.run(first)
        listing = steps.take()
    wait_until(lambda: client.succeeds(listing), "the export")
    assert "public" in client.output(listing)

    url = "'nfs://first.example/files/public/{}?version=4'".format
    # This client cannot write more over version 4, to any server.
    client.run("head -c 3000 /dev/urandom >small")
    # A server that has just started refuses to open files during its grace period.
    wait_until(lambda: client.succeeds(f"nfs-cp small {url('small')}"), "a write", timeout=120)
    sent = client.path("/root/small").read_bytes()
    assert first.path("/mnt/files/public/small").read_bytes() == sent

    large = random_bytes(20 << 20)
    first.path("/mnt/files/public/large").write_bytes(large)
    first.run("systemctl reload xlfs@files")
    client.run(f"nfs-cat {url('large')} >large")
    assert client.path("/root/large").read_bytes() == large


def mc(host, account, *arguments, **options):
    """Runs this machine's mc on the host's network, with the host's site as the alias `site`."""
    return run(
        *("nsenter", "--target", host.pid, "--net"),
        *(tool("mc"), "--config-dir", host.directory / "mc", *arguments),
        env={"MC_HOST_site": f"http://{account}@127.0.0.1:9000"},
        **options,
    )


def root_account(host):
    return host.output(". /etc/xlfs/credentials; echo $XLFS_ROOT_USER:$XLFS_ROOT_PASSWORD").strip()


def start_store(lab, host):
    """Runs MinIO on the host's network. Gives a script that makes `mc` there its administrator."""
    directory = host.directory / "minio"
    lab.spawn(
        *("nsenter", "--target", host.pid, "--net", tool("minio"), "server", "--quiet"),
        *("--certs-dir", directory / "certs", directory / "drive"),
        log=host.directory / "minio.log",
        env={
            "HOME": directory,
            "MINIO_ROOT_USER": "keeper",
            "MINIO_ROOT_PASSWORD": "keeper-secret",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        },
    )
    shutil.copy(tool("mc"), host.path("/usr/bin/mc"))
    login = "export MC_HOST_store=http://keeper:keeper-secret@localhost:9000\n"
    wait_until(lambda: host.succeeds(login + "mc admin user list store"), "MinIO", timeout=90)
    return login


def test_an_intruder_with_root_on_the_primary(lab, network, first, second):
    runbook("PROMOTE A SITE").run(second)
    runbook("CHANGE THE ROOT PASSWORD").run(second)
    run("cp", "-a", REAL_TREE / "netfilter", first.path("/srv/old"))
    first.run("""
        cd /srv/old
        mkdir many private
        for number in {1..250}; do echo $number >many/$number; done
        head -c 3M /dev/urandom >large; ln large twin; ln -s large link; truncate -s 9M sparse
        setfacl -m u:nobody:r large; chown 7:8 private; chmod 2750 private
        rsync -aHAXS --delete ./ /mnt/files/
    """)
    for_comparison = first.directory / "original"
    run("cp", "-a", first.path("/srv/old"), for_comparison)

    def differences(host, directory):
        run("cp", "-a", for_comparison, host.path("/srv/original"))
        return host.output(f"rsync -aHAXnic --delete /srv/original/ {directory}/")

    third = network.boot("third")
    keeper = start_store(lab, third)
    with runbook("PREPARE FOR RANSOMWARE") as steps:
        steps.run(first)
        third.run(keeper + steps.take(PASSWORD="sender-secret"))
        wait_until(lambda: status(first)["snapshots"]["count"], "the first snapshot")
        steps.run(first, PASSWORD="sender-secret")
    good = first.json("xlfs backup list /mnt/files --json")["backups"][0]["snapshot"]

    shutil.copy(tool("mc"), first.path("/usr/bin/mc"))
    first.run("""
        cd /mnt/files
        for file in many/* large; do head -c 100 /dev/urandom >$file; done
        rm -r *.h private
        xlfs snapshot create . --lock 1d
        xlfs backup run . offsite
        xlfs purge . --older-than 0 --yes
        xlfs sync . --peers
    """)
    keys = f"""
        export AWS_ACCESS_KEY_ID=first-sender AWS_SECRET_ACCESS_KEY=sender-secret
        export MC_HOST_store=http://first-sender:sender-secret@third.example:9000
        export MC_HOST_first=http://{root_account(first)}@first.example:9000
        export MC_HOST_second=http://{root_account(first)}@second.example:9000
    """
    for refused in (
        f"xlfs snapshot delete /mnt/files {good} --yes",
        f"xlfs snapshot lock /mnt/files {good} 1s",
        "xlfs role http://second.example:9000 active --credentials-file /etc/xlfs/credentials",
        "mc rm --recursive --force --versions second/files",
        "mc version suspend store/backups",
        "mc rm --recursive --force --versions store/backups/first",
    ):
        assert not first.succeeds(keys + refused), refused
    first.run(keys + "mc rm --recursive --force store/backups/first")
    first.run(keys + "mc rb --force first/files", check=False)
    first.run("xlfs sync /mnt/files --peers --timeout 1m")
    # A clock that is past every lock frees the primary's own snapshots, but not the standby's.
    first.copy_in(skewed_clock := XLFS.with_name("libskewed_clock.so"))
    first.run(f"""
        systemctl stop xlfs@files
        LD_PRELOAD={skewed_clock} ASAN_OPTIONS=verify_asan_link_order=0 SKEW_SECONDS=2000000 \\
            xlfs mount /etc/xlfs/files.toml /mnt/files
        xlfs snapshot delete /mnt/files {good} --yes
        xlfs purge /mnt/files --older-than 0 --yes
        xlfs sync /mnt/files --peers --timeout 2s || true
    """)
    first.destroy()

    with runbook("RECOVER FROM RANSOMWARE") as steps:
        assert f"the last snapshot before it is {good};" in " ".join(steps.run(second).split())
        assert "many/250" in steps.run(second, SNAPSHOT=good)
        assert differences(second, "/mnt/files") == ""
        second.destroy()
        steps.run(third, PASSWORD="sender-secret", SNAPSHOT=good)
    assert differences(third, "/srv/restored/files") == ""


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


@slow
def test_adopting_drives_from_minio(lab, network):
    minio = lab.minio().start()
    minio.s3().create_bucket(Bucket="photos")
    minio.s3().put_object(Bucket="photos", Key="old", Body=b"from MinIO")
    minio.stop()
    host = network.boot("first")
    host.add_user("minio", 1600)
    for drive in minio.drives:
        run("cp", "-a", drive, host.path("/data"))

    with runbook("ADOPT DRIVES FROM MINIO") as steps:
        assert steps.run(host).endswith("serve all of it.\nphotos\n")
        assert host.output("cd /mnt/buckets/photos; stat -c %u old; cat old") == "1000\nfrom MinIO"
        host.run("printf 'from xlfs' >/mnt/buckets/photos/new")
        steps.run(host, MINIO_USER="minio")

    assert os.stat(host.path("/data/d4/photos/new/xl.meta")).st_uid == 1600
    for drive in minio.drives:
        shutil.rmtree(drive)
        run("cp", "-a", host.path(f"/data/{drive.name}"), drive)
    assert minio.start().s3().get_object(Bucket="photos", Key="new")["Body"].read() == b"from xlfs"


def start_minio_cluster(lab, host):
    """Four servers with one drive each on the host's network, which compress and encrypt."""
    addresses = [f"{ADDRESSES[host.name]}:{9000 + number}" for number in range(4)]
    members = [f"http://{one}{host.directory}/drive{n}" for n, one in enumerate(addresses)]
    for number, address in enumerate(addresses):
        lab.spawn(
            *("nsenter", "--target", host.pid, "--net", tool("minio"), "server", "--quiet"),
            *("--certs-dir", host.directory / "certs", "--address", address, *members),
            log=host.directory / f"minio{number}.log",
            env=COMPRESSING
            | {
                "HOME": host.directory,
                "MINIO_ROOT_USER": "keeper",
                "MINIO_ROOT_PASSWORD": "keeper-secret",
                "MINIO_KMS_SECRET_KEY": master_key("minio"),
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CI_CD": "1",
                "_MINIO_SERVER_LOCAL": address,
            },
        )


@slow
def test_moving_a_minio_cluster_in(lab, network):
    first, second = network.boot("first"), network.boot("second")
    start_minio_cluster(lab, second)
    shutil.copy(tool("mc"), first.path("/usr/bin/mc"))
    alias = f"mc alias set old http://{ADDRESSES['second']}:9000 keeper keeper-secret"
    wait_until(lambda: first.succeeds(f"{alias} && mc admin user list old"), "MinIO", timeout=90)
    first.path("/root/large.txt").write_bytes(prose(20 << 20, 1))
    first.run("""
        mc mb old/plain old/vault
        mc version enable old/vault
        mc encrypt set sse-kms minio old/vault
        mc cp large.txt old/plain
        for text in first second; do echo $text | mc pipe old/vault/pin; done
        mc admin user add old ann ann-secret
        mc admin policy attach old readwrite --user ann
    """)

    with runbook("MOVE A MINIO CLUSTER IN") as steps:
        steps.run(first)
        # These MinIO processes have the names of this machine, not those of the hosts.
        steps.run(first, **{"first.example": ADDRESSES["first"]})
        first.run("echo meanwhile | mc pipe old/plain/late")
        verify = steps.take()
        complete = "4 versions of 3 keys: 0 differences, 0 still owed"
        wait_until(lambda: complete in first.run(verify, check=False).stdout, "the copy", 90, 0.2)
        steps.run(first)

    second.destroy()
    first.run("cmp large.txt /mnt/buckets/plain/large.txt")
    assert first.output("cat /mnt/buckets/plain/late") == "meanwhile\n"
    assert len(first.json("xlfs versions /mnt/buckets/vault/pin --json")["versions"]) == 2
    assert mc(first, "ann:ann-secret", "cat", "site/vault/pin").stdout == "second\n"
    assert "SSE-S3" in first.output("mc stat new/vault/pin")
    assert first.json("xlfs status /mnt/buckets --json")["peers"] == []

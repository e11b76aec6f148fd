"""Preparing for an intruder with root, and recovering from one."""

import shutil

from harness import REAL_TREE, XLFS, run, tool, wait_until

from .steps import ON_BOOTED_HOSTS, root_account, runbook, status

pytestmark = ON_BOOTED_HOSTS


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

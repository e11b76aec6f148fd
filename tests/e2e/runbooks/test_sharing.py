"""Serving other hosts: a load balancer, Samba and NFS."""

import re

from harness import random_bytes, slow, tool, wait_until

from .steps import ON_BOOTED_HOSTS, copy_between, runbook

pytestmark = ON_BOOTED_HOSTS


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

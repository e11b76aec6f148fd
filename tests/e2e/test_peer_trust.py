"""What a peer, a removed peer and anyone on the wire between them can get."""

import contextlib
import json
import re
import shutil
import socket
import threading

from groups import set_role, standby_pair
from harness import free_port, wait_until
from identities import SECRET, add_user, request, statement
from master_keys import master_key

PLAIN = b"the plain bytes of an encrypted object"


class Tap:
    """Passes on what peers send to a server, and keeps a copy of both directions."""

    def __init__(self, server):
        self.heard = bytearray()
        self._listener = socket.create_server(("127.0.0.1", port := free_port()))
        server.peer_url = f"http://127.0.0.1:{port}"
        threading.Thread(target=self._accept, args=[server.port], daemon=True).start()

    def _accept(self, port):
        while True:
            try:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            except OSError:
                return
            for source, target in (ends, ends[::-1]):
                threading.Thread(target=self._pump, args=[source, target], daemon=True).start()

    def _pump(self, source, target):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.heard += data
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def with_key(server, seed):
    server.env["MINIO_KMS_SECRET_KEY"] = master_key(server.name, seed)
    return server.start()


def put_secrets(lab, site):
    site.s3().create_bucket(Bucket="bucket")
    site.s3().put_object(Bucket="bucket", Key="sealed", Body=PLAIN, ServerSideEncryption="AES256")
    site.s3().put_object(Bucket="bucket", Key="open", Body=b"for all to see")
    add_user(lab, site, "ann", statement("Allow", "s3:*", "*"))


def test_nothing_between_xlfs_sites_travels_in_clear(lab):
    a, b = with_key(lab.site("a"), 1), with_key(lab.site("b"), 2)
    with contextlib.closing(Tap(b)) as tap:
        a.add_peer(b)
        put_secrets(lab, a)
        a.sync(peers=True)
    assert b.s3("ann", SECRET).get_object(Bucket="bucket", Key="sealed")["Body"].read() == PLAIN
    assert len(tap.heard) > 1000
    assert [text for text in (PLAIN, SECRET.encode(), b"for all") if text in tap.heard] == []


def test_secrets_are_held_back_from_minio_over_http(lab):
    a, minio = with_key(lab.site("a"), 1), with_key(lab.minio(), 2)
    with contextlib.closing(Tap(minio)) as tap:
        a.add_peer(minio)
        put_secrets(lab, a)

        def causes():
            found = json.loads(a.xlfs("parked", a.mnt, "--json").stdout)["parked"]
            return [change["cause"] for change in found] if len(found) == 2 else None

        wait_until(lambda: b"for all to see" in tap.heard, "the plain object")
        assert PLAIN not in tap.heard
        assert all("https" in cause for cause in wait_until(causes, "both to be parked"))
    assert PLAIN not in tap.heard and SECRET.encode() not in tap.heard


def group_secret(site):
    account = ".minio.sys/config/iam/service-accounts/site-replicator-0/identity.json/xl.meta"
    return re.search(rb'"secretKey":"([^"]+)"', (site.drives[0] / account).read_bytes())[1].decode()


def test_a_removed_site_can_do_nothing(lab):
    a, b, c = (lab.site(name, drives=1).start() for name in "abc")
    for other in (b, c):
        a.add_peer(other)
    (a.bucket() / "file").write_text("private")
    a.sync(peers=True)
    c.stop()
    secret = group_secret(c)
    a.xlfs("peer", "remove", a.mnt, "c", "--yes")
    wait_until(lambda: len(b.status()["peers"]) == 1, "b to hear of it")
    for site in (a, b):
        for method, path in (("GET", "/bucket/file"), ("PUT", "/bucket/x"), ("DELETE", "/bucket")):
            assert request(site, method, path, "site-replicator-0", secret)[0] == 403

    # It still believes in the group, and has its own secrets.
    c.listen = False
    c.start()
    (c.mnt / "bucket/planted").write_text("")
    assert c.xlfs("sync", c.mnt, "--peers", "--timeout", "2s", check=False).returncode == 1
    assert not any((site.mnt / "bucket/planted").exists() for site in (a, b))


def test_a_renewal_ends_the_old_secret(lab):
    a, b = lab.site("a", drives=1).start(), lab.site("b", drives=1).start()
    a.add_peer(b)
    a.bucket()
    a.sync(peers=True)
    b.stop()
    thief = lab.site("thief", drives=1, listen=False)
    shutil.copytree(b.drives[0], thief.drives[0], dirs_exist_ok=True)
    b.start()
    a.xlfs("peer", "renew", a.mnt, "b")
    thief.start()
    (thief.mnt / "bucket/planted").write_text("")
    wait_until(lambda: "another secret" in thief.status()["peers"][0]["error"], "the refusal")
    for site in (a.restart(), b.restart()):
        (site.mnt / "bucket" / site.name).write_text("")
        site.sync(peers=True)
    assert sorted(file.name for file in (a.mnt / "bucket").iterdir()) == ["a", "b"]


def test_an_administrator_of_the_primary_cannot_touch_the_standby(lab):
    a, b, _ = standby_pair(lab, "history=30d")
    add_user(lab, a, "boss", statement("Allow", "admin:*"), statement("Allow", "s3:*", "*"))
    a.sync(peers=True)
    prefix = "/minio/xlfs/admin/v1/"
    assert request(b, "GET", prefix + "status", "boss", SECRET)[0] == 200
    for call in ("role?role=active", "purge?older_than=0&path=%2F", "peers/remove?name=a"):
        assert request(b, "POST", prefix + call, "boss", SECRET)[0] == 403
    assert b.status()["role"] == "passive"
    set_role(b, "active")
    assert request(b, "POST", prefix + "purge?older_than=0&path=%2F", "boss", SECRET)[0] == 200

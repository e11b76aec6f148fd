"""What a real mount shows of replication: strict fsync, the state xattr and a peer's last cut."""

import errno
import os
import signal
import sqlite3
import sys

import pytest

from harness import random_bytes, run, wait_until, write_synced
from master_keys import master_key

MIB = 1 << 20
STATE = "user.xlfs.replication"

SYNC_WITH_A_HANDLER = """
import os, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: None)
file = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
os.write(file, b"bytes")
os.fsync(file)
"""


def test_fsync_waits_for_a_strict_peer_until_its_caller_dies(lab, pair):
    a, b = pair
    bucket = a.bucket()
    a.xlfs("peer", "set", a.address, "b", "--mode", "strict")
    write_synced(bucket / "confirmed", b"bytes")
    assert (b.mnt / ".at/a/bucket/confirmed").read_bytes() == b"bytes"
    wait_until(lambda: os.getxattr(bucket / "confirmed", STATE) == b"COMPLETED")
    assert os.getxattr(b.mnt / "bucket/confirmed", STATE) == b"REPLICA"
    assert os.listxattr(bucket / "confirmed") == []

    b.send_signal(signal.SIGSTOP)
    log = lab.directory / "writer.txt"
    writer = lab.spawn(sys.executable, "-c", SYNC_WITH_A_HANDLER, bucket / "waiting", log=log)
    wait_until(lambda: a.s3().list_objects_v2(Bucket="bucket", Prefix="waiting")["KeyCount"])
    writer.send_signal(signal.SIGUSR1)
    (bucket / "meanwhile").write_text("not held up")
    assert os.getxattr(bucket / "waiting", STATE) == b"PENDING"
    assert writer.poll() is None, log.read_text()
    writer.terminate()
    assert writer.wait(timeout=60) == -signal.SIGTERM
    wait_until(lambda: "interrupt" in a.log.read_text(), "the daemon to give the wait up")

    b.kill()
    with pytest.raises(OSError) as failure:
        write_synced(bucket / "unconfirmed", b"stays")
    assert failure.value.errno == errno.EIO
    assert (bucket / "unconfirmed").read_bytes() == b"stays"


def test_a_dead_peers_last_cut_opens_and_is_restored(lab):
    a, b = lab.site("a"), lab.site("b")
    for seed, site in enumerate((a, b)):
        site.env["XLFS_KMS_SECRET_KEY"] = master_key("key", seed)
        site.start()
    a.add_peer(b)
    bucket = a.bucket()
    lab.mc("encrypt", "set", "sse-s3", "a/bucket")
    large = random_bytes(17 * MIB)
    (bucket / "large").write_bytes(large)
    os.link(bucket / "large", bucket / "link")
    database = sqlite3.connect(bucket / "db", isolation_level=None)
    database.execute("create table t (n)")
    for n in range(3):
        database.execute("insert into t values (?)", (n,))
        a.sync(peers=True)
    wait_until(lambda: (b.mnt / ".at/a/bucket/db").read_bytes() == (bucket / "db").read_bytes())
    a.kill()
    database.close()
    (b.mnt / "bucket/db").write_text("written after the cut")
    (b.mnt / "bucket/link").unlink()

    copy = lab.directory / "copy"
    run("cp", "-a", ".", copy, cwd=b.mnt / ".at/a/bucket")
    b.xlfs("restore", b.mnt / "bucket", "--at", "a", "--yes")
    for top in (copy, b.mnt / "bucket"):
        assert (top / "link").read_bytes() == large
        assert (top / "link").samefile(top / "large")
        rows = sqlite3.connect(top / "db")
        assert rows.execute("select n from t").fetchall() == [(0,), (1,), (2,)]
        rows.close()
    assert b.s3().head_object(Bucket="bucket", Key="large")["ServerSideEncryption"] == "AES256"
    refused = b.xlfs("restore", b.mnt / "bucket", "--at", "nobody", "--yes", check=False)
    assert refused.returncode != 0 and "nobody" in refused.stderr

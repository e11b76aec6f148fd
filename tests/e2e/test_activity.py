"""Who does what: the audit log, the log of administrative acts, and `xlfs top`."""

import json
import os
import signal

import pytest
from botocore.exceptions import ClientError

from harness import ROOT_PASSWORD, ROOT_USER, run, wait_until


def lines_of(log):
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]


def test_the_audit_log_has_each_change_and_refusal(lab):
    log = lab.directory / "audit.jsonl"
    site = lab.site(options=[f"audit_log={log}", "log_level=error"]).start()
    home, odd = site.bucket(), 'a"\n\x1b[2J'
    run("dd", "if=/dev/zero", f"of={home}/file", "bs=4k", "count=50")
    (home / "file").read_bytes()
    (home / "file").chmod(0o640)
    (home / "file").rename(home / odd)
    site.xlfs("quota", "set", home, "--files", "1")
    with pytest.raises(OSError):
        (home / "second").mkdir()
    wait_until(lambda: "EDQUOT" in log.read_text())
    site.kill_server()
    site.s3().delete_objects(Bucket="bucket", Delete={"Objects": [{"Key": "x"}, {"Key": "y"}]})
    with pytest.raises(ClientError):
        site.s3(secret_key="not-the-secret").get_object(Bucket="bucket", Key="x")
    lab.mc("admin", "user", "add", "a", "carol", "carols-secret")

    expected = [
        ("mount", "mkdir", "bucket", False),
        ("mount", "create", "bucket/file", False),
        ("mount", "write", "bucket/file", False),
        ("mount", "setattr", "bucket/file", False),
        ("mount", "rename", "bucket/file", False),
        ("admin", "POST /minio/xlfs/admin/v1/quotas", None, False),
        ("mount", "mkdir", "bucket/second", True),
        ("s3", "DELETE", "bucket/x", False),
        ("s3", "DELETE", "bucket/y", False),
        ("s3", "GET", "bucket/x", True),
        ("admin", "PUT /minio/admin/v3/add-user", None, False),
    ]

    def by_kind():
        """A line follows its call's answer, so lines may overtake each other."""
        return {
            (it["via"], it["operation"], it.get("path"), "refused" in it): it
            for it in lines_of(log)
        }

    wait_until(lambda: len(by_kind()) >= len(expected))
    assert set(by_kind()) == set(expected)
    # Only a line that was being written at the kill may be there twice.
    assert len(set(log.read_text().splitlines())) == len(expected)
    lines = [by_kind()[kind] for kind in expected]
    assert (lines[2]["program"], lines[2]["uid"]) == ("dd", os.geteuid())
    assert (lines[3]["detail"], lines[6]["refused"]) == ("mode=0640", "EDQUOT")
    assert (lines[7]["account"], lines[7]["address"]) == (ROOT_USER, "127.0.0.1")
    # Administrative acts are in the daemon's log too, whatever its level.
    assert f"admin: uid {os.geteuid()}: POST /minio/xlfs/admin/v1/quotas" in site.log.read_text()
    assert "add-user accessKey=carol" in site.log.read_text()
    for secret in (ROOT_PASSWORD, "carols-secret", "\x1b"):
        assert secret not in log.read_text() + site.log.read_text()

    log.rename(log.with_suffix(".1"))
    site.process.send_signal(signal.SIGHUP)
    wait_until(lambda: (home / odd).touch() or log.exists())


def test_an_audit_log_that_takes_nothing_stops_no_write(lab):
    pipe = lab.directory / "audit.pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    site = lab.site(options=[f"audit_log={pipe}"]).start()
    deep = site.bucket().joinpath(*["d" * 200] * 15)
    deep.mkdir(parents=True)
    for _ in range(2000):
        deep.chmod(0o755)
    dropped = site.status()["audit_log"]["dropped"]
    assert dropped > 0 and "audit log lacks" in site.warnings()[0]

    os.set_blocking(reader, True)
    with open(reader) as lines:
        before, last = next(it for it in enumerate(map(json.loads, lines)) if "dropped" in it[1])
    assert before + last["dropped"] == 1 + 15 + 2000


def test_top_names_the_busiest(lab, site):
    home = site.bucket()
    command = ["sh", "-c", f"while dd if=/dev/zero of={home}/busy bs=64k count=64; do :; done"]
    writer = lab.spawn(*command, log=lab.directory / "dd.log")
    top = wait_until(lambda: (it := site.top("500ms"))["calls"] > 100 and it)
    assert top["users"][0]["name"] == f"uid {os.geteuid()}"
    assert (top["programs"][0]["name"], top["paths"][0]["name"]) == ("dd", "bucket/busy")
    assert top["paths"][0]["written_bytes"] > 0
    assert "bucket/busy" in site.xlfs("top", site.mnt, "--once", "--interval", "500ms").stdout
    os.killpg(writer.pid, signal.SIGKILL)
    writer.wait()

#!/usr/bin/python3
"""Stores two sites' drives as a release leaves them, for test_releases.py to open.

Usage: XLFS_BUILD_DIR=BUILD_OF_THE_RELEASE tests/e2e/release_fixture.py

It writes releases/VERSION.tar.xz. Run it once for each release, and commit that file.
"""

import base64
import contextlib
import json
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "support"))

from groups import now
from harness import XLFS, Lab, run, write_synced
from iceberg_clients import PyIceberg, Rest, configure

RELEASES = Path(__file__).with_name("releases")
# Several blocks, which compress well.
LARGE = b"".join(b"%7d\n" % (number % 1000) for number in range(400_000))


def make_sites(lab):
    """Sites "a" and "b", not yet started. Their drives hold each other's ports."""
    sites = []
    for name, port in (("a", 14001), ("b", 14002)):
        site = lab.site(name, options=["history=36500d"])
        site.port = port
        site.url = site.peer_url = f"http://127.0.0.1:{port}"
        site.env["XLFS_KMS_SECRET_KEY"] = "key:" + base64.b64encode(bytes(range(32))).decode()
        sites.append(site)
    return sites


def fill(lab, a, b):
    """Gives the time at which files/report still had its first text."""
    configure(b, "replica_catalog=on")
    a.add_peer(b)
    files, vault = a.bucket("files"), a.bucket("vault")
    lab.mc("encrypt", "set", "sse-s3", "a/vault")
    (vault / "secret").write_text("encrypted")
    a.s3().put_object(Bucket="files", Key="large", Body=LARGE)
    (files / "private").mkdir(mode=0o700)
    (files / "private/one").write_text("linked")
    (files / "two").hardlink_to(files / "private/one")
    os.setxattr(files / "two", "user.colour", b"green")
    (files / "link").symlink_to("two")
    for name in ("report", "deleted", "old name"):
        (files / name).write_text("first")
    a.sync(peers=True)
    then = now()
    (files / "report").write_text("second")
    (files / "deleted").unlink()
    Rest(a).make_lake()
    with contextlib.closing(PyIceberg()) as iceberg:
        iceberg(a, "create", "db.t", {})
        iceberg(a, "append", "db.t", [1, 2, 3])
    a.sync(peers=True)
    Rest(b).wait_for(Rest(a), "t")

    b.stop()
    (files / "backlog").write_text("owed to b")
    a.sync()
    # Only the journal has these two changes.
    with open(files / "open", "wb", buffering=0) as file:
        file.write(b"synced")
        (files / "old name").rename(files / "new name")
        os.fsync(file.fileno())
        a.kill()
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
    return then


def main():
    archive = RELEASES / f"{run(XLFS, '--version').stdout.split()[1]}.tar.xz"
    with Lab(time_limit_s=120) as lab:
        a, b = (site.start() for site in make_sites(lab))
        write_synced(lab.directory / "then.json", json.dumps(fill(lab, a, b)).encode())
        drives = [drive.relative_to(lab.directory) for drive in a.drives + b.drives]
        # A site lays its ballast again, which is only space held in reserve.
        flags = ["--exclude=ballast*", "--numeric-owner", "-C", lab.directory]
        run("tar", "-cJf", archive, *flags, "then.json", *drives)
    print(archive)


if __name__ == "__main__":
    main()

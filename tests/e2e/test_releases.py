"""What each release stored opens whole. release_fixture.py makes the archives."""

import contextlib
import json
import os
import re
import stat

import pytest

from harness import XLFS, run, wait_until
from harness.manual import sections
from iceberg_clients import PyIceberg, Rest
from release_fixture import LARGE, RELEASES, make_sites


def test_the_program_and_the_changelog_carry_one_release_number():
    newest = next(name for name in sections("xlfs-changes.7") if re.match("RELEASE ", name))
    assert run(XLFS, "--version").stdout.split() == ["xlfs", newest.split()[1]]


@pytest.mark.parametrize("release", ["0.1.0"])
def test_what_a_release_stored_opens_whole(lab, release):
    a, b = make_sites(lab)
    run("tar", "-xf", RELEASES / f"{release}.tar.xz", "--no-same-owner", "-C", lab.directory)
    then = json.loads((lab.directory / "then.json").read_text())
    a.start()
    assert "unsettled files from the journal" in a.log.read_text()
    wait_until(lambda: a.peer(b)["owed_count"], "the backlog to show")
    b.start()
    a.sync(peers=True)

    texts = {
        "report": "second",
        "new name": "first",
        "two": "linked",
        "link": "linked",
        "backlog": "owed to b",
        "open": "synced",
    }
    for site in (a, b):
        files = site.mnt / "files"
        assert set(os.listdir(files)) == {*texts, "large", "private"}
        assert {name: (files / name).read_text() for name in texts} == texts
        assert (files / "large").read_bytes() == LARGE
        assert (files / "two").samefile(files / "private/one")
        assert (files / "two").stat().st_nlink == 2
        assert os.getxattr(files / "two", "user.colour") == b"green"
        assert stat.S_IMODE((files / "private").stat().st_mode) == 0o700

        assert (site.mnt / "vault/secret").read_text() == "encrypted"
        assert site.s3().head_object(Bucket="vault", Key="secret")["ServerSideEncryption"]

        assert len(site.versions(files / "report")) == 2
        for name in ("report", "deleted", "old name"):
            assert (site.mnt / ".at" / then / "files" / name).read_text() == "first"
        healed = json.loads(site.xlfs("heal", site.mnt, "--deep", "--json").stdout)
        assert healed["keys_healed"] == healed["versions_lost"] == 0

    with contextlib.closing(PyIceberg()) as iceberg:
        iceberg(a, "append", "db.t", [4])
        Rest(b).wait_for(Rest(a), "t")
        assert iceberg.numbers(a, "db.t") == iceberg.numbers(b, "db.t") == [1, 2, 3, 4]
    a.sync(peers=True)
    a.xlfs("peer", "verify", a.mnt, "b", "--deep")

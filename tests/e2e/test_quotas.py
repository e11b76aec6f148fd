"""Usage is right at once, and quotas hold on the mount and over S3."""

import errno
import json
import os

import pytest
from botocore.exceptions import ClientError

from harness import errno_of, random_bytes, wait_until

MIB = 1 << 20


def usage(site, path, *flags):
    return json.loads(site.xlfs("usage", path, "--json", *flags).stdout)


def quotas(site, path):
    return json.loads(site.xlfs("quota", "list", path, "--json").stdout)["quotas"]


def fill(fd):
    """Gives how many MiB were taken before EDQUOT."""
    for count in range(100):
        try:
            os.write(fd, random_bytes(MIB, count))
        except OSError as error:
            assert error.errno == errno.EDQUOT
            return count
    raise AssertionError("no write was refused")


def test_usage_shows_current_files_history_and_snapshots_apart(lab):
    site = lab.site(options=["history=1d"]).start()
    home = site.bucket()
    (home / "a/deep").mkdir(parents=True)
    (home / "b").mkdir()
    (home / "a/deep/file").write_bytes(random_bytes(3 * MIB))
    os.link(home / "a/deep/file", home / "a/second-name")
    with open(home / "b/sparse", "wb") as file:
        file.seek(1 << 30)
        file.write(random_bytes(MIB))
    site.sync()
    assert site.status()["usage"]["buckets"][0]["objects"] == 3

    for size in (1000, 200, 30):
        (home / "note").write_bytes(b"n" * size)
        site.xlfs("snapshot", "create", site.mnt, "one") if size == 1000 else site.sync()
    expected = {
        "files": 3,
        "directories": 3,
        "current_bytes": 4 * MIB + 30,
        "history_bytes": 200,
        "snapshot_bytes": 1000,
    }
    assert usage(site, home)["total"] == expected
    rows = usage(site, home, "--by", "directory")["rows"]
    assert [(row["directory"], row["current_bytes"]) for row in rows] == [
        ("bucket/a/", 3 * MIB),
        ("bucket/b/", MIB),
        ("bucket/", 30),
    ]
    assert usage(site, site.mnt, "--by", "user")["rows"] == [{"user": os.geteuid()} | expected]
    assert "4.0 MiB" in site.xlfs("usage", home).stdout
    assert "no directory" in site.xlfs("usage", home / "absent", check=False).stderr

    # The bytes are counted once, whichever name is left.
    (home / "a/deep/file").unlink()
    assert usage(site, home)["total"] == expected
    site.kill()
    assert usage(site.start(), home)["total"] == expected


def test_a_directory_quota_holds_at_the_call(site):
    home = site.bucket()
    limited, free = home / "limited", home / "free"
    for directory in (limited, free / "tree"):
        directory.mkdir(parents=True)
    (free / "large").write_bytes(random_bytes(11 * MIB))
    site.xlfs("quota", "set", limited, "--size", "10MiB", "--files", "4")
    space = os.statvfs(limited)
    assert (space.f_blocks * space.f_frsize, space.f_files) == (10 * MIB, 4)
    assert os.statvfs(free).f_blocks > space.f_blocks

    with open(limited / "file", "wb") as file:
        assert fill(file.fileno()) == 10
        os.pwrite(file.fileno(), b"overwriting needs no room", 0)
        file.truncate(1 << 40)
    assert os.statvfs(limited).f_bavail == 0
    site.xlfs("restart", site.mnt)
    assert errno_of((limited / "more").write_text, "x") == "EDQUOT"
    with pytest.raises(ClientError, match="QuotaExceeded"):
        site.s3().put_object(Bucket="bucket", Key="limited/s3", Body=b"x")
    (limited / "file").unlink()

    assert errno_of(os.rename, free / "large", limited / "large") == "EDQUOT"
    assert errno_of(os.link, free / "large", limited / "large") == "EDQUOT"
    assert errno_of(os.rename, free / "tree", limited / "tree") == "EXDEV"
    assert errno_of(os.rename, limited, home / "escaped") == "EBUSY"
    with open(limited / "unlinked", "wb") as file:
        os.unlink(file.name)
        assert fill(file.fileno()) == 10
    for name in "abc":
        (limited / name).mkdir()
    assert errno_of((limited / "fifth").touch) == "EDQUOT"
    with pytest.raises(ClientError, match="QuotaExceeded"):
        site.s3().put_object(Bucket="bucket", Key="limited/s3", Body=b"")

    assert [(it["path"], it["used_files"]) for it in quotas(site, home)] == [("bucket/limited/", 4)]
    site.xlfs("quota", "remove", limited)
    (limited / "fifth").touch()
    assert "no such quota" in site.xlfs("quota", "remove", limited, check=False).stderr
    refusal = site.xlfs("quota", "set", site.mnt, "--files", "1", check=False)
    assert "name a bucket" in refusal.stderr


@pytest.mark.root
def test_a_users_quota_counts_history_replicates_and_stops_no_peer(pair):
    a, b = pair
    home = a.bucket()
    a.xlfs("quota", "set", home, "--user", "1500", "--size", "10MiB")
    a.xlfs("quota", "set", home, "--group", "1600", "--files", "0")
    (home / "report").touch()
    os.chown(home / "report", 1500, 1500)
    for version in range(3):
        (home / "report").write_bytes(random_bytes(3 * MIB, version))
        a.sync()
    assert errno_of((home / "report").write_bytes, random_bytes(3 * MIB)) == "EDQUOT"
    (home / "roots").write_bytes(random_bytes(12 * MIB))
    assert errno_of(os.chown, home / "roots", 1500, -1) == "EDQUOT"
    assert errno_of(os.chown, home / "roots", -1, 1600) == "EDQUOT"

    a.sync(peers=True)
    wait_until(lambda: quotas(b, b.mnt) == quotas(a, a.mnt), "the same quotas and usage")
    b.xlfs("quota", "set", b.mnt / "bucket", "--size", "1MiB")
    wait_until(lambda: len(quotas(a, home)) == 3)
    (home / "roots").unlink()
    a.xlfs("purge", home, "--older-than", "0s", "--yes")
    a.sync(peers=True)

    # A site that joins takes all that there is, though that is far over the quota.
    c = a.lab.site("c").start()
    a.add_peer(c)
    a.sync(peers=True)
    assert (c.mnt / "bucket/report").read_bytes() == (home / "report").read_bytes()


def test_df_shows_a_buckets_quota(lab, site):
    home = site.bucket()
    lab.mc("quota", "set", "a/bucket", "--size", "8MiB")
    (home / "file").write_bytes(random_bytes(2 * MIB))
    space = os.statvfs(home)
    assert (space.f_blocks * space.f_frsize, space.f_bavail * space.f_frsize) == (8 * MIB, 6 * MIB)

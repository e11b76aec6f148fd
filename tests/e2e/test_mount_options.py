"""bucket=, ro, uid=, gid=, umask= and inode32."""

import errno
import os
import shutil
import stat

import pytest

from harness import XLFS, mount_options, run


def test_bucket_makes_one_bucket_the_root(lab):
    site = lab.site().start("bucket=share")
    (site.mnt / "Not a bucket name.txt").write_text("at the root")
    site.mnt.chmod(0o750)
    assert len(site.versions(site.mnt / "Not a bucket name.txt")) == 1

    site.restart()
    assert os.listdir(site.mnt) == ["share"]
    assert (site.mnt / "share/Not a bucket name.txt").read_text() == "at the root"
    assert stat.S_IMODE((site.mnt / "share").stat().st_mode) == 0o750
    site.bucket("other")

    site.restart("bucket=share")
    assert os.listdir(site.mnt) == ["Not a bucket name.txt"]


def test_ro_shows_what_the_journal_held_and_refuses_every_change(lab):
    site = lab.site().start("history=1d")
    file = site.bucket() / "file"
    file.write_text("old")
    site.sync()
    file.write_text("new")
    site.kill()

    site.start("ro")
    assert "ro" in mount_options(site.mnt)
    assert file.read_text() == "new"
    for change in (
        file.unlink,
        file.touch,
        lambda: file.write_text("x"),
        lambda: site.bucket("new"),
    ):
        with pytest.raises(OSError) as failure:
            change()
        assert failure.value.errno == errno.EROFS
    old = site.versions(file)[-1]["version_id"]
    for command in (["restore", file, old], ["purge", file, "--older-than", "0", "--yes"]):
        assert "read-only" in site.xlfs(*command, check=False).stderr
    assert len(site.versions(file)) == 2


def test_ro_does_not_make_the_root_bucket(site):
    site.stop()
    options = f"ro,bucket=absent,cache_dir={site.cache}"
    result = run(XLFS, "mount", site.pattern, site.mnt, "-f", "-o", options, check=False)
    assert result.returncode == 1 and "no bucket absent" in result.stderr
    assert os.listdir(site.start().mnt) == []


@pytest.mark.root
def test_uid_gid_and_umask_apply_only_to_objects_without_posix_metadata(site):
    def ownership(path):
        status = (site.mnt / path).stat()
        return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)

    site.s3().create_bucket(Bucket="bucket")
    site.s3().put_object(Bucket="bucket", Key="dir/uploaded", Body=b"")
    site.bucket("made")
    (site.mnt / "made/written").touch()
    (site.mnt / "made/written").chmod(0o604)
    assert ownership("bucket/dir/uploaded") == (0, 0, 0o644)

    site.restart("uid=1234", "gid=5678", "umask=027")
    assert ownership("bucket/dir/uploaded") == (1234, 5678, 0o640)
    assert ownership("bucket/dir") == (1234, 5678, 0o750)
    assert ownership("made/written") == (0, 0, 0o604)


def test_inode32_gives_small_distinct_lasting_numbers(lab):
    def numbers():
        with os.scandir(site.mnt / "bucket") as entries:
            listed = {entry.name: entry.inode() for entry in entries}
        assert listed == {name: (site.mnt / "bucket" / name).stat().st_ino for name in listed}
        return listed

    site = lab.site().start("inode32")
    bucket = site.bucket()
    for number in range(100):
        (bucket / str(number)).touch()
    os.link(bucket / "0", bucket / "link")
    small = numbers()
    assert max(small.values()) < 1 << 32
    assert len(set(small.values())) == 100 and small["link"] == small["0"]

    site.restart("inode32")
    assert numbers() == small
    site.stop()
    shutil.rmtree(site.cache)
    site.start("inode32")
    assert numbers() == small

    site.restart()
    assert max(numbers().values()) >= 1 << 32


@pytest.mark.root
def test_the_usual_options_of_mount_reach_the_kernel(lab):
    site = lab.site().start("defaults,_netdev,nofail,x-systemd.automount,noatime,noexec,suid,dev")
    options = mount_options(site.mnt)
    assert {"noatime", "noexec", "rw"} <= options
    assert not {"nosuid", "nodev"} & options

"""Drives that are not what they seem: unmounted, stale, full, or in use by MinIO."""

import os
import shutil

import pytest

from disks import cut_off, mount_ext4, mount_tmpfs, remount
from harness import random_bytes, run, snapshot, wait_until, write_synced

MIB = 1 << 20


def test_a_stale_copy_on_the_first_drive_is_outvoted(site):
    path = site.bucket() / "f"
    stored = site.drives[0] / "bucket/f/xl.meta"
    path.write_text("old")
    site.sync()
    old = stored.read_bytes()
    path.write_text("newer")
    site.stop()
    stored.write_bytes(old)
    site.start()
    assert site.s3().get_object(Bucket="bucket", Key="f")["Body"].read() == b"newer"
    with open(path, "a") as file:
        file.write("!")
    site.restart()
    assert path.read_text() == "newer!"


def test_parity_is_right_whatever_the_layout_of_isal_tables(lab):
    site = lab.site().preload("other_isal").start()
    bucket = site.bucket()
    for size in (1000, 300_000, 3 * MIB):
        (bucket / str(size)).write_bytes(random_bytes(size))
    expected = snapshot(bucket)
    site.stop()
    site.env.clear()
    for drive in site.drives[:2]:
        shutil.rmtree(drive)
    assert snapshot(site.start().mnt / "bucket") == expected


def test_a_library_that_computes_wrong_parity_is_refused(lab):
    site = lab.site().preload("other_isal", ISAL_MISCOUNTS=1)
    assert "wrong parity" in site.refusal()
    assert not any(site.drives[0].iterdir())


def test_drives_that_held_a_site_are_not_formatted_unasked(site):
    (site.bucket() / "f").write_text("x")
    site.stop()
    shutil.rmtree(site.cache)
    for drive in site.drives:
        drive.rename(drive.with_suffix(".unmounted"))
        drive.mkdir()
    assert "held a site" in site.refusal()
    assert not any(site.drives[0].iterdir())

    assert not any(site.start("format").mnt.iterdir())
    assert site.check()[0] == 0
    assert "take it out" in site.restart("format").check()[1]


@pytest.mark.root
def test_heal_does_not_fill_the_directory_under_a_disk(lab):
    site = lab.site()
    for drive in site.drives:
        mount_tmpfs(drive, "size=256m")
    (site.start().bucket() / "f").write_text("x")
    status = site.status()
    assert (status["failure_domains"], status["failure_domains_to_spare"]) == (4, 2)
    site.stop()
    run("umount", site.drives[1])

    site.start().xlfs("heal", site.mnt, check=False)
    assert not any(site.drives[1].iterdir())
    assert "its disk is not mounted" in site.check()[1]
    mount_tmpfs(site.drives[1], "size=256m")
    site.xlfs("heal", site.mnt)
    assert (site.drives[1] / "bucket/f/xl.meta").exists()


def test_drives_on_one_file_system_are_one_failure_domain(site):
    status = site.status()
    assert [drive["failure_domain"] for drive in status["drives"]] == [1] * 4
    assert (status["failure_domains"], status["failure_domains_to_spare"]) == (1, 0)
    assert "4 drives share 1 file system" in site.xlfs("status", site.mnt).stdout
    assert "1 failure domain" in site.xlfs("report", site.mnt).stdout


def test_drives_that_minio_is_serving_are_refused(lab):
    minio = lab.minio().start()
    site = lab.site(drives=minio)
    assert f"process {minio.process.pid}" in site.refusal()
    assert not (minio.drives[0] / ".xlfs.sys").exists()
    minio.stop()
    site.start()


def test_a_minio_that_cannot_be_seen_is_noticed_by_its_writes(site):
    site.bucket()

    def is_noticed():
        for drive in site.drives:
            (drive / ".minio.sys/tmp" / os.urandom(8).hex()).touch()
        return not site.status()["writable"]

    wait_until(is_noticed, interval=0.2)
    assert "MinIO" in site.check()[1]
    site.kill()
    assert site.start().status()["writable"]


def run_minio_on(lab, site):
    minio = lab.minio(drives=site).start()
    minio.s3().put_object(Bucket="bucket", Key="theirs", Body=b"x")
    minio.stop()


def test_what_was_synced_before_a_crash_and_a_run_of_minio_can_be_had(lab, site):
    bucket = site.bucket()
    (bucket / "patched").write_bytes(b"o" * 100)
    (bucket / "private").mkdir(0o700)
    site.sync()
    expected = {"private/small": b"s", "large": random_bytes(5 * MIB), "patched": b"n" + b"o" * 99}
    # Open files stay in the journal.
    files = [open(bucket / name, "r+b" if name == "patched" else "wb") for name in expected]  # noqa: SIM115
    for file, (name, content) in zip(files, expected.items(), strict=True):
        file.write(b"n" if name == "patched" else content)
        file.flush()
        os.fsync(file.fileno())
    site.kill()
    for file in files:
        with pytest.raises(OSError):
            file.close()
    run_minio_on(lab, site)

    rescued = site.start().mnt / "bucket/lost+found.xlfs"
    assert {name: (rescued / "1" / name).read_bytes() for name in expected} == expected
    assert rescued.stat().st_mode == 0o40700
    assert "large: written" in (rescued / "1.txt").read_text()
    for _ in range(2):
        level, line = site.check()
        assert level == 1 and "bucket/lost+found.xlfs" in line
        site.restart()
    shutil.rmtree(rescued)
    assert site.restart().check()[0] == 0


@pytest.mark.root
def test_what_only_the_commit_log_had_after_a_power_cut_can_be_had_too(lab):
    site = lab.site()
    for drive in site.drives:
        mount_ext4(drive, 256)
    site.start().bucket()
    site.restart()
    expected = {f"f{size}": random_bytes(size) for size in (100, 500_000, 3 * MIB)}
    for name, content in expected.items():
        site.s3().put_object(Bucket="bucket", Key=name, Body=content)
    for drive in site.drives:
        cut_off(drive)
    site.kill()
    for drive in site.drives:
        remount(drive)
    run_minio_on(lab, site)

    bucket = site.start().mnt / "bucket"
    for name, content in expected.items():
        copy = bucket / "lost+found.xlfs/1" / name
        assert (copy if copy.exists() else bucket / name).read_bytes() == content


def test_a_run_of_minio_after_a_clean_stop_leaves_nothing_to_rescue(lab, site):
    (site.bucket() / "f").write_text("x")
    site.stop()
    minio = lab.minio(drives=site).start()
    minio.s3().delete_object(Bucket="bucket", Key="f")
    minio.stop()
    assert not any(site.start().mnt.joinpath("bucket").iterdir())


def test_an_object_whose_inline_flag_is_stale_is_read_and_left_whole(lab):
    minio = lab.minio().start()
    s3, content = minio.s3(), random_bytes(100_000)
    for name in ("plain", "versioned"):
        s3.create_bucket(Bucket=name)
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket="plain", Key="f", Body=content)
    s3.copy_object(Bucket="versioned", Key="f", CopySource="plain/f")
    minio.stop()
    before = [snapshot(drive / "versioned") for drive in minio.drives]
    assert any("part.1" in path for path in before[0])

    site = lab.site(drives=minio).start("ro", "scanner_speed=fastest")
    assert (site.mnt / "versioned/f").read_bytes() == content
    wait_until(lambda: site.status()["scanner"]["cycles_completed"])
    site.stop()
    assert [snapshot(drive / "versioned") for drive in minio.drives] == before

    site.start().xlfs("heal", site.mnt, "--deep")
    assert (site.mnt / "versioned/f").read_bytes() == content
    site.stop()
    assert minio.start().s3().get_object(Bucket="versioned", Key="f")["Body"].read() == content


def test_one_pool_of_two_is_refused(lab):
    minio, second = lab.minio(), lab.minio("second")
    minio.launch(minio.pattern, second.pattern)
    minio.wait_until_ready().s3().create_bucket(Bucket="bucket")
    minio.stop()
    for pool in (minio, second):
        assert "one of 2 pools" in lab.site(f"on-{pool.name}", drives=pool).refusal()
        assert not (pool.drives[0] / ".xlfs.sys").exists()


@pytest.mark.parametrize(
    "text",
    ["{0}/sda {0}/sdb {0}/sdc {0}/sdd", "{0}/sda,{0}/sdb, {0}/sd{{c...d}}", "{0}/sd{{a...d}}"],
)
def test_several_drives_as_people_write_them(lab, text):
    site = lab.site(listen=False)
    site.pattern = text.format(site.directory)
    site.run_config("")
    status = site.status()
    assert [drive["path"] for drive in status["drives"]] == [
        f"{site.directory}/sd{letter}" for letter in "abcd"
    ]
    assert status["parity"] == 2


@pytest.mark.parametrize("text", ["x1 x2", "x1,x2", "x{1,2,3,4}", "x[1-4]", "x*", "$DRIVES"])
def test_text_that_may_mean_several_drives_never_makes_one(lab, text):
    site = lab.site()
    site.pattern = f"{site.directory}/{text}"
    assert "one drive or several" in site.refusal()
    os.mkdir(site.pattern)
    assert len(site.start().status()["drives"]) == 1


@pytest.mark.root
@pytest.mark.parametrize("scarce", ["space", "inodes"])
def test_status_warns_before_the_drives_are_full_and_the_log_says_when_they_are(lab, scarce):
    site = lab.site()
    for drive in site.drives:
        mount_tmpfs(drive, "size=96m" if scarce == "space" else "size=512m,nr_inodes=1000")
    bucket = site.start().bucket()
    content = random_bytes(2 * MIB if scarce == "space" else 10)
    warned = False
    with pytest.raises(OSError, match="No space"):
        for number in range(5000):
            write_synced(bucket / str(number), content)
            if not warned and (scarce == "space" or number % 8 == 0):
                # Otherwise the unsettled files of half a second could take the whole last tenth.
                site.sync()
                warned = f"XLFS WARNING: {scarce}" in site.check()[1]
    assert warned
    assert site.check()[0] != 0
    assert "no space left" in site.log.read_text()


@pytest.mark.root
@pytest.mark.parametrize("unsettled", [0, 300])
def test_files_can_be_removed_after_a_crash_from_drives_that_something_else_filled(lab, unsettled):
    site = lab.site()
    for drive in site.drives:
        mount_tmpfs(drive, "size=1200m")
    bucket = site.start().bucket()
    (bucket / "large").write_bytes(random_bytes(60 * MIB))
    site.sync()
    # Open files stay in the journal.
    files = [os.open(bucket / str(number), os.O_CREAT | os.O_WRONLY) for number in range(unsettled)]
    for number, file in enumerate(files):
        os.write(file, random_bytes(100_000, number))
    os.fsync(files[-1]) if files else None
    site.kill()
    for file in files:
        with pytest.raises(OSError):
            os.close(file)

    def fill():
        for drive in site.drives:
            left = os.statvfs(drive)
            run(
                "fallocate",
                "-l",
                left.f_bavail * left.f_frsize,
                drive / f".{os.urandom(4).hex()}",
                check=False,
            )

    fill()
    site.start()
    fill()
    (bucket / "large").unlink()
    wait_until(lambda: not site.xlfs("sync", site.mnt, check=False).returncode, timeout=60)
    site.restart()
    assert not (bucket / "large").exists()
    for number in range(unsettled):
        assert (bucket / str(number)).read_bytes() == random_bytes(100_000, number)

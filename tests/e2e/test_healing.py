"""Damage is found and mended with no command given: by the scrub, from a peer, from a backup."""

import json
import os
import shutil

import pytest

from disks import drop_cache, flip_a_byte, mount_ext4, mount_xfs, rot_on_disk
from harness import errno_of, random_bytes, run, slow, snapshot, wait_until
from master_keys import master_key
from monitoring import Scraper
from vaults import Vault

MIB = 1 << 20
# An offset among the entries of any xl.meta, past the first entry's id and time.
IN_THE_ENTRIES = 150


def files_of(site, key, name):
    """That file of the key on each drive. Of several versions' parts, the largest."""
    found = [list((drive / "bucket" / key).glob(name)) for drive in site.drives]
    return [max(paths, key=lambda path: path.stat().st_size) for paths in found]


def ruin(site, key, name="*/part.1", offset=None):
    for path in files_of(site, key, name):
        flip_a_byte(path, offset)


def get(site, key, **more):
    return site.s3().get_object(Bucket="bucket", Key=key, **more)["Body"].read()


def history(site):
    """Leaves out replaced checkpoints, which a cut makes by chance and which go by themselves."""
    listing = site.s3().list_object_versions(Bucket="bucket")
    entries = listing["Versions"] + listing.get("DeleteMarkers", [])
    lasting = {
        version["version_id"]
        for key in {entry["Key"] for entry in entries if not entry["IsLatest"]}
        for version in site.versions(site.mnt / "bucket" / key)
        if not version["checkpoint"]
    }
    entries = [entry for entry in entries if entry["IsLatest"] or entry["VersionId"] in lasting]
    return sorted((e["Key"], e["VersionId"], e.get("ETag"), e["LastModified"]) for e in entries)


def deep_heal(site):
    report = json.loads(site.xlfs("heal", site.mnt, "--deep", "--json", check=False).stdout)
    return report["keys_healed"], report["versions_lost"]


def with_master_key(site):
    site.env["XLFS_KMS_SECRET_KEY"] = master_key("main", 1)
    return site


def last_scrub(site):
    return site.status()["scrub"]["last"]


@pytest.mark.root
@pytest.mark.parametrize("mount", [mount_ext4, mount_xfs], ids=["ext4", "xfs"])
def test_flipped_bytes_on_one_drive_and_on_all_are_mended_with_no_command(lab, mount):
    a, b = lab.site("a"), lab.site("b", drives=1).start()
    for drive in a.drives:
        mount(drive, 300)
    bucket = a.start().bucket()
    # Two drives hold the data of a file and two its parity, so these four cases have both.
    sizes = {f"shard{number}": 2 * MIB for number in range(4)}
    sizes |= {"meta": 300_000, "inline": 9000}
    sizes |= {"all-shards": 3 * MIB, "all-meta": 2 * MIB, "all-inline": 9000}
    for name, size in sizes.items():
        (bucket / name).write_bytes(random_bytes(size, name))
    # Without a peer no cut stores a file that is still open, so each key has one version.
    a.sync()
    a.add_peer(b)
    a.sync(peers=True)
    expected, versions = snapshot(bucket), history(a)
    a.stop()

    def rot(key, name, offset, numbers):
        for number in numbers:
            path = files_of(a, key, name)[number]
            path.read_bytes()
            rot_on_disk(a.drives[number], path, offset % path.stat().st_size)
            # With one drive the cache keeps the sound bytes, which the scrub must not believe.
            if len(numbers) > 1:
                drop_cache(path)

    for number in range(4):
        rot(f"shard{number}", "*/part.1", 700_000, [number])
    rot("meta", "xl.meta", IN_THE_ENTRIES, [3])
    rot("inline", "xl.meta", -100, [3])
    rot("all-shards", "*/part.1", 700_000, range(4))
    rot("all-meta", "xl.meta", IN_THE_ENTRIES, range(4))
    rot("all-inline", "xl.meta", -100, range(4))

    a.start("scrub=1s")
    metrics = Scraper(a)
    wait_until(lambda: metrics("xlfs_heal_healed_keys_total", by="scrub") == 9, "nine repairs")
    assert metrics("xlfs_heal_fetched_versions_total", by="scrub") == 3
    assert [drive["bad_checksums"] for drive in a.status()["drives"]] == [4, 4, 4, 6]
    b.stop()
    assert deep_heal(a) == (0, 0)
    assert (snapshot(bucket), history(a)) == (expected, versions)


def test_the_scrub_and_a_rotting_drive_show_everywhere_and_outlast_a_restart(lab):
    site = lab.site(options=["scrub=off"]).start()
    bucket = site.bucket()
    for name in ("rotten", "sound"):
        (bucket / name).write_bytes(random_bytes(3 * MIB, name))
    site.sync()
    assert site.status()["scrub"]["period_seconds"] is None
    assert "**The scrub is switched off**" in site.xlfs("report", site.mnt).stdout
    site.stop()
    flip_a_byte(files_of(site, "rotten", "*/part.1")[2])
    unread = files_of(site, "sound", "*/part.1")
    for path in unread:
        drop_cache(path)

    # An hour later the first scrub is due, and the next is not.
    site.options.clear()
    site.skew_clock(3600).start()
    assert site.status()["scrub"]["period_seconds"] == 30 * 86400
    last = wait_until(lambda: last_scrub(site), "the scrub")
    assert (last["keys_healed"], last["versions_lost"]) == (1, 0)
    assert last["bytes_checked"] > 11 * MIB
    assert run("fincore", "-nbo", "RES", *unread).stdout.split() == ["0"] * 4

    site.restart()
    assert last_scrub(site)["ended"] == last["ended"]
    wait_until(lambda: site.warnings(), "the drive's record")
    status, line = site.check()
    assert status == 1 and f"drive {site.drives[2]} has had 1 bad checksum and 0 I/O" in line
    screen = site.xlfs("status", site.mnt).stdout
    assert "ago and mended 1 key" in screen and "online, 1 bad checksum" in screen
    report = site.xlfs("report", site.mnt).stdout
    assert "ago and mended 1 key" in report and "Bad checksums" in report
    site.stop()

    site.skew_clock(8 * 86400).start()
    status, line = site.check()
    assert status == 0 and "the last scrub ended 7d" in line
    assert "scrub" in site.refusal("scrub=0") and "neither off nor" in site.refusal("scrub=often")


@pytest.mark.parametrize("encrypts", [False, True], ids=["plain", "encrypted"])
def test_a_read_of_what_parity_cannot_rebuild_is_served_from_the_peer(lab, encrypts):
    a, b = with_master_key(lab.site("a")), with_master_key(lab.site("b", drives=1))
    a.start().add_peer(b.start())
    bucket = a.bucket()
    if encrypts:
        lab.mc("encrypt", "set", "sse-s3", "a/bucket")
    (bucket / "folder").mkdir(mode=0o751)
    sizes = {"parts": 17 * MIB, "s3": 3 * MIB, "patched": 3 * MIB, "inline": 9000}
    sizes |= {"meta": 2 * MIB, "s3-meta": 100}
    data = {name: random_bytes(size, name) for name, size in sizes.items()}
    (bucket / "meta").write_bytes(b"an older version")
    a.sync()
    for name in data:
        (bucket / name).write_bytes(data[name])
    os.setxattr(bucket / "meta", "user.note", b"kept")
    a.sync(peers=True)
    a.xlfs("snapshot", "create", a.mnt, "before")
    versions = history(a)
    a.stop()
    ruin(a, "parts", "*/part.2")
    ruin(a, "s3")
    ruin(a, "inline", "xl.meta", files_of(a, "inline", "xl.meta")[0].stat().st_size - 100)
    for key in ("meta", "s3-meta", "folder__XLDIR__"):
        ruin(a, key, "xl.meta", IN_THE_ENTRIES)

    a.start()
    with open(bucket / "patched", "r+b") as file:
        file.write(b"patch")
    data["patched"] = b"patch" + data["patched"][5:]
    a.sync(peers=True)
    assert a.status()["unfolded"]["files"] == 1
    ruin(a, "patched")
    sent = a.peer(b)["sent_count"]

    for name in ("s3", "s3-meta", "patched"):
        assert get(a, name) == data[name], name
    assert (bucket / "meta").stat().st_size == 2 * MIB
    assert {name: (bucket / name).read_bytes() for name in data} == data
    assert (bucket / "folder").stat().st_mode & 0o777 == 0o751
    assert os.getxattr(bucket / "meta", "user.note") == b"kept"
    assert (a.mnt / ".at/snapshots/before/bucket/meta").read_bytes() == data["meta"]
    assert deep_heal(a)[1] == 0
    a.sync(peers=True)
    assert a.peer(b)["sent_count"] == sent
    assert history(a) == history(b) and set(versions) < set(history(a))
    assert ("ServerSideEncryption" in a.s3().head_object(Bucket="bucket", Key="meta")) == encrypts
    b.stop()
    a.restart()
    assert deep_heal(a) == (0, 0)
    assert {name: (bucket / name).read_bytes() for name in data} == data


def test_a_peer_that_lacks_the_last_change_never_passes_off_an_older_one(lab):
    a, b = lab.site("a").start(), lab.site("b", drives=1).start()
    a.add_peer(b)
    bucket = a.bucket()
    for name in ("meta", "bytes"):
        (bucket / name).write_bytes(b"old")
    a.sync(peers=True)
    b.stop()
    for name in ("meta", "bytes"):
        (bucket / name).write_bytes(random_bytes(2 * MIB, name))
    a.stop()
    ruin(a, "meta", "xl.meta", IN_THE_ENTRIES)
    ruin(a, "bytes")

    b.start()
    a.start()
    wait_until(lambda: a.peer(b)["online"], "the peer")
    for name in ("meta", "bytes"):
        assert errno_of((bucket / name).read_bytes) == "EIO"
    assert deep_heal(a) == (0, 2)
    assert "peer b lacks its newest version" in a.log.read_text()


def test_what_parity_cannot_rebuild_is_fetched_from_a_backup(lab):
    site = with_master_key(lab.site("a")).start()
    vault = Vault(lab.site("hub", drives=1, mount=False).start())
    bucket, hidden = site.bucket(), site.bucket("hidden")
    lab.mc("encrypt", "set", "sse-s3", "a/hidden")
    data = random_bytes(10 * MIB + 5)
    for path in (bucket / "read", bucket / "healed", hidden / "sealed"):
        path.write_bytes(data + path.name.encode())
    vault.add(site)
    vault.store(site, "one")
    versions = history(site)
    site.stop()
    for drive in site.drives:
        for path in [*drive.glob("bucket/*/*/part.1"), *drive.glob("hidden/*/*/part.1")]:
            flip_a_byte(path, path.stat().st_size - 50)

    site.start()
    assert (bucket / "read").read_bytes() == data + b"read"
    assert (hidden / "sealed").read_bytes() == data + b"sealed"
    assert "Fetched 1 version from" in site.xlfs("heal", site.mnt, "--deep").stdout
    vault.server.stop()
    assert get(site, "healed") == data + b"healed"
    assert (deep_heal(site), history(site)) == ((0, 0), versions)


def test_what_parity_cannot_rebuild_is_fetched_from_a_minio_peer(lab, site):
    site.add_peer(lab.minio(drives=1).start())
    data = random_bytes(3 * MIB)
    (site.bucket() / "file").write_bytes(data)
    site.sync(peers=True)
    ruin(site, "file")
    assert get(site, "file") == data
    assert deep_heal(site)[1] == 0


def refill(site, peer, *flags, **options):
    settings = f"cache_dir={site.cache},listen=127.0.0.1:{site.port}"
    return site.xlfs("refill", site.pattern, peer.url, "-o", settings, *flags, **options)


def lose(site, numbers):
    for number in numbers:
        shutil.rmtree(site.drives[number])
        site.drives[number].mkdir()


def test_a_site_that_lost_more_than_its_parity_is_refilled_by_one_command(lab):
    a, b = lab.site("a").start(), lab.site("b", drives=1).start()
    a.add_peer(b)
    bucket = a.bucket()
    (bucket / "large").write_bytes(random_bytes(3 * MIB))
    (bucket / "small").write_text("small")
    a.sync(peers=True)
    expected, versions = snapshot(bucket), history(a)
    a.stop()
    assert "enough drives to start" in refill(a, b, "--yes", check=False).stderr
    lose(a, (0, 1, 2))
    assert "see `xlfs refill`" in a.refusal()
    remains = snapshot(a.drives[3] / "bucket")
    assert "--yes" in refill(a, b, check=False).stderr
    assert snapshot(a.drives[3] / "bucket") == remains

    # The first try cannot start the new site, because the peer's port is not its own to take.
    taken = ["-o", f"listen=127.0.0.1:{b.port}"]
    failed = refill(a, b, "--yes", *taken, check=False)
    assert "run the same command again" in failed.stderr
    kept = failed.stdout.split()[-1]
    assert "has not ended" in a.refusal()

    assert "Refilled a." in refill(a, b).stdout
    assert snapshot(a.drives[3] / kept / "bucket") == remains
    a.start()
    assert (snapshot(bucket), history(a), a.status()["role"]) == (expected, versions, "passive")
    (b.mnt / "bucket/later").write_text("later")
    b.sync(peers=True)
    assert (bucket / "later").read_text() == "later"
    a.xlfs("role", a.mnt, "active")
    (bucket / "back").write_text("back")
    a.sync(peers=True)
    assert get(b, "back") == b"back"


@slow
def test_a_site_with_no_drive_left_is_refilled_into_a_group_of_three(lab):
    a, b, c = (lab.site(name).start() for name in "abc")
    a.add_peer(b)
    a.add_peer(c)
    (a.bucket() / "file").write_bytes(random_bytes(2 * MIB))
    a.sync(peers=True)
    versions = history(a)
    a.stop()
    lose(a, range(4))
    assert "--name" in refill(a, b, "--yes", check=False).stderr
    assert "stop that site first" in refill(a, b, "--yes", "--name", "c", check=False).stderr
    wait_until(lambda: not b.peer(a)["online"], "the peer to miss the site")
    refill(a, b, "--yes", "--name", "a")
    assert history(a.start()) == versions
    assert sorted(peer["name"] for peer in a.status()["peers"]) == ["b", "c"]

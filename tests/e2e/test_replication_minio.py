"""A real MinIO site as the peer, whichever side starts the join."""

import pytest
from botocore.exceptions import ClientError

from harness import random_bytes, slow, wait_until
from identities import (
    POPULATED,
    add_service_account,
    add_user,
    admin,
    configure,
    policy_file,
    populate,
    population,
    request,
    rights,
    settings,
    statement,
)

MIB = 1 << 20


def history(server, bucket="bkt"):
    try:
        listing = server.s3().list_object_versions(Bucket=bucket)
    except ClientError:
        return None
    entries = listing.get("Versions", []) + listing.get("DeleteMarkers", [])
    return sorted((e["Key"], e["VersionId"], e.get("ETag", ""), e["IsLatest"]) for e in entries)


def read(server, key):
    return server.s3().get_object(Bucket="bkt", Key=key)["Body"].read()


@pytest.fixture
def minio(lab):
    return lab.minio().start()


def exercise(lab, source, target):
    """Makes every kind of change on `source`, and waits for `target` to match after each round."""

    def converge(what):
        wait_until(lambda: history(target) == history(source), f"{what} from {source.name}")

    s3 = source.s3()
    key = f"{source.name}/ü +%"
    first = s3.put_object(Bucket="bkt", Key=key, Body=b"one")["VersionId"]
    s3.put_object(Bucket="bkt", Key=key, Body=b"two", Metadata={"color": "blue"})
    s3.put_object(Bucket="bkt", Key=f"{source.name}-empty", Body=b"")
    s3.put_object(Bucket="bkt", Key=f"{source.name}-dir/", Body=b"")
    large = lab.directory / "large"
    large.write_bytes(random_bytes(20 * MIB))
    lab.mc("cp", large, f"{source.name}/bkt/{source.name}-large")
    converge("versions")
    assert read(target, f"{source.name}-large") == large.read_bytes()
    copy = target.s3().head_object(Bucket="bkt", Key=key)
    assert (copy["Metadata"], copy["ReplicationStatus"]) == ({"color": "blue"}, "REPLICA")
    wait_until(lambda: s3.head_object(Bucket="bkt", Key=key)["ReplicationStatus"] == "COMPLETED")

    marker = s3.delete_object(Bucket="bkt", Key=key)["VersionId"]
    s3.delete_object(Bucket="bkt", Key=f"{source.name}-dir/")
    converge("deletes")
    for version in (marker, first):
        s3.delete_object(Bucket="bkt", Key=key, VersionId=version)
        converge("a removal")
    assert read(target, key) == b"two"


def test_xlfs_invites_minio(lab, minio):
    a = lab.site("a", mount=False).start()
    lab.mc("mb", "a/bkt")
    a.s3().put_object(Bucket="bkt", Key="old", Body=b"before the join")
    a.add_peer(minio)
    a.sync(peers=True)
    assert history(minio) == history(a)
    assert read(minio, "old") == b"before the join"
    exercise(lab, a, minio)
    exercise(lab, minio, a)
    lab.mc("rb", "--force", "a/bkt")
    a.sync(peers=True)
    assert history(minio) is None


def test_minio_invites_xlfs(lab, minio):
    a = lab.site("a", mount=False).start()
    lab.mc("mb", "minio/bkt")
    assert "error" not in lab.mc("admin", "replicate", "add", "minio", "a").stdout.lower()
    exercise(lab, minio, a)
    exercise(lab, a, minio)
    lab.mc("mb", "minio/second")
    assert history(a, "second") == []
    lab.mc("rb", "minio/second")
    assert history(a, "second") is None


def test_files_reach_minio_and_what_it_cannot_take_stays_failed(site, minio):
    site.add_peer(minio)
    bucket = site.bucket("bkt")
    (bucket / "dir").mkdir()
    (bucket / "dir/large").write_bytes(random_bytes(20 * MIB))
    site.sync(peers=True)
    (bucket / "dir").chmod(0o700)
    site.sync(peers=True)
    assert read(minio, "dir/large") == random_bytes(20 * MIB)
    assert minio.s3().head_object(Bucket="bkt", Key="dir/")["Metadata"]["mode"] == "040700"
    assert [entry[0] for entry in history(minio)] == ["dir/", "dir/large"]

    deep = bucket.joinpath(*["x" * 200] * 6)
    deep.parent.mkdir(parents=True)
    deep.write_bytes(b"its key is too long for MinIO")
    (bucket / "after").write_bytes(b"not held up")
    site.sync()
    wait_until(lambda: site.status()["peers"][0]["failed_count"] > 0, "the failure")
    wait_until(lambda: "after" in [entry[0] for entry in history(minio)], "the next file")
    assert not site.status()["peers"][0]["caught_up"]


def test_minio_takes_over_the_drives_of_a_site_and_gives_them_back(lab):
    a, b = (lab.site(name, mount=False).start() for name in "ab")
    a.add_peer(b)
    lab.mc("mb", "a/bkt")
    a.sync(peers=True)
    b.stop()
    stand_in = lab.minio(drives=b)
    stand_in.port, stand_in.url = b.port, b.url
    stand_in.start()
    a.s3().put_object(Bucket="bkt", Key="to-minio", Body=b"1")
    a.sync(peers=True)
    stand_in.stop()

    b.start()
    b.s3().put_object(Bucket="bkt", Key="from-xlfs", Body=b"2")
    b.sync(peers=True)
    assert (read(b, "to-minio"), read(a, "from-xlfs")) == (b"1", b"2")


@pytest.mark.time_limit(300)
@pytest.mark.parametrize("leader", ["xlfs", "minio"])
def test_identities_and_settings_go_both_ways(lab, leader):
    minio = lab.minio(tls=True).start()
    a = lab.site("a", mount=False).start()
    first, second = (a, minio) if leader == "xlfs" else (minio, a)
    lab.mc("mb", "--with-lock", f"{first.name}/bkt")
    configure(lab, first)
    if first is a:
        populate(lab, a)
        lab.mc("ilm", "rule", "add", "--expire-days", "90", "a/bkt")
    admin(lab, "replicate", "add", first.name, second.name, "--replicate-ilm-expiry")
    if first is minio:
        populate(lab, minio)
    a.sync(peers=True)
    wait_until(lambda: population(second) == POPULATED, "the identities")
    assert settings(lab, second) == settings(lab, first)
    for server in (a, minio):
        shown = lab.mc("admin", "replicate", "status", server.name).stdout
        for line in ("6/6 Policies", "5/5 Users", "1/1 Groups"):
            assert f"{line} in sync" in shown

    name = second.name
    admin(lab, "user", "svcacct", "enable", name, "paused")
    admin(lab, "user", "svcacct", "rm", name, "reader")
    admin(lab, "user", "enable", name, "off")
    admin(lab, "user", "rm", name, "bob")
    admin(lab, "policy", "detach", name, "ann", "--user", "ann")
    admin(lab, "policy", "rm", name, "ann")
    lab.mc("tag", "remove", f"{name}/bkt")
    lab.mc("quota", "clear", f"{name}/bkt")
    lab.mc("anonymous", "set", "none", f"{name}/bkt/public/")
    a.sync(peers=True)
    found = {key: rights(first, key) for key in ("paused", "reader", "off", "bob")}
    assert found == {"paused": "", "reader": None, "off": "r", "bob": None}
    assert len(admin(lab, "policy", "list", first.name)) == 5
    assert [settings(lab, first)[setting] for setting in ("tags", "quota")] == [None, None]
    assert request(first, "GET", "/bkt/public/file")[0] == 403

    admin(lab, "replicate", "rm", first.name, second.name, "--force")
    assert [admin(lab, "replicate", "info", name)[0]["enabled"] for name in ("a", "minio")] == [
        False
    ] * 2


@pytest.mark.time_limit(300)
def test_minio_loses_no_change_from_a_site_whose_clock_is_behind(lab):
    minio = lab.minio(tls=True).start()
    a = lab.site("a", mount=False).skew_clock(-240).start()
    lab.mc("mb", "a/bkt")
    a.s3().put_object(Bucket="bkt", Key="file", Body=b"")
    a.add_peer(minio)
    add_user(lab, a, "ann", statement("Allow", "s3:*", "*"))
    add_service_account(lab, "a", "ann", "robot")
    lab.mc("tag", "set", "a/bkt", "round=1")
    a.sync(peers=True)
    minio.stop()
    # MinIO would refuse it as it is written.
    reading = {"Effect": "Allow", "NotAction": ["s3:Put*", "s3tables:*"], "Resource": "*"}
    admin(lab, "policy", "create", "a", "ann", policy_file(lab, reading))
    admin(lab, "user", "svcacct", "disable", "a", "robot")
    lab.mc("tag", "set", "a/bkt", "round=2")
    minio.start()
    a.restart().sync(peers=True)
    assert (rights(minio, "ann"), rights(minio, "robot")) == ("r", None)
    assert settings(lab, minio)["tags"] == [{"Key": "round", "Value": "2"}]


def diverge(lab, minio):
    """Changes buckets on each side while the other is down. Returns the xlfs site."""
    a = lab.site("a", mount=False).start()
    for bucket in ("bkt", "gone", "kept"):
        lab.mc("mb", f"minio/{bucket}")
    lab.mc("tag", "set", "minio/kept", "owner=minio")
    a.add_peer(minio)
    a.sync(peers=True)
    a.stop()
    lab.mc("rb", "minio/bkt", "minio/gone")
    lab.mc("mb", "minio/fresh")
    minio.stop()
    a.start()
    a.s3().put_object(Bucket="bkt", Key="meanwhile", Body=b"kept")
    minio.start()
    a.sync(peers=True)
    return a


def test_a_write_brings_back_a_bucket_that_minio_removed(lab, minio):
    diverge(lab, minio)
    assert read(minio, "meanwhile") == b"kept"


@slow
@pytest.mark.time_limit(300)
def test_minios_own_heal_converges_and_erases_nothing(lab, minio):
    a = diverge(lab, minio)
    healed = (None, [])
    wait_until(lambda: (history(a, "gone"), history(a, "fresh")) == healed, "a heal", timeout=200)
    assert (read(a, "meanwhile"), read(minio, "meanwhile")) == (b"kept", b"kept")
    assert "minio" in lab.mc("tag", "list", "--json", "minio/kept").stdout.split("tagset")[1]

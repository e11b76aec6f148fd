"""What is private stays so: in the past, over S3, on a peer and on a mount of the site's URL."""

import base64
import os
import stat

import pytest

from harness import run, tool, wait_until
from identities import add_user, outcome, statement
from remote_mounts import Proxy, RemoteMount
from strangers import OTHER, OWNER, THIRD, as_user, can_read, moment
from uploads import upload_in_parts

pytestmark = pytest.mark.root


def shared_bucket(site):
    bucket = site.bucket()
    bucket.chmod(0o1777)
    return bucket


@pytest.mark.parametrize("history", [[], ["history=1d"]])
def test_a_private_directory_is_closed_in_the_past(lab, history):
    site = lab.site().start("allow_other", *history)
    bucket = shared_bucket(site)
    script = 'cd "$1"; mkdir -m 700 p opened; mkdir public; for d in *; do echo s >$d/f; done'
    as_user(OWNER, script, bucket, check=True)
    then = moment(site) / "bucket"
    as_user(OWNER, 'cd "$1"; touch p/g public/g; chmod 755 opened', bucket, check=True)
    site.sync()

    if not history:
        for user in (OWNER, OTHER):
            assert "Input/output error" in as_user(user, 'cat "$1"', then / "p/f").stderr
        return
    assert not can_read(OTHER, then / "p/f")
    assert not can_read(OTHER, then / "opened/f")
    assert can_read(OTHER, then / "public/f")
    assert all(can_read(OWNER, then / name / "f") for name in ("p", "opened", "public"))


CLOSINGS = {
    "chmod": "chmod 600 d/f",
    "chmod of the directory": "chmod 700 d",
    "acl": f"setfacl -m u:{OTHER}:- d/f",
    "move": "mv d/f private/",
    "move of the directory": "mv d private/",
    "move and a new file": "mv d/f private/; echo new >d/f",
    "link": "ln d/f private/g; rm d/f",
    "replacement": "echo new >d/t; chmod 600 d/t; mv d/t d/f",
}


@pytest.mark.parametrize("change", CLOSINGS)
def test_the_past_needs_todays_permission(lab, change):
    tool("setfacl")
    site = lab.site(options=["allow_other", "history=1d"]).start()
    bucket = shared_bucket(site)
    script = 'cd "$1"; mkdir -m 700 private; mkdir d; echo s >d/f; echo s >kept; echo s >deleted'
    as_user(OWNER, script, bucket, check=True)
    then = moment(site) / "bucket"
    assert can_read(OTHER, then / "d/f")

    def check():
        # The owner goes first, so that the kernel has the path in its cache.
        assert can_read(OWNER, then / "d/f")
        assert not can_read(OTHER, then / "d/f")
        assert can_read(OTHER, then / "kept") and can_read(OTHER, then / "deleted")

    as_user(OWNER, f'cd "$1"; rm deleted; {CLOSINGS[change]}', bucket, check=True)
    check()
    site.sync()
    check()
    run("rm", "-r", bucket / "private", *bucket.glob("d"))
    site.stop()
    run("rm", "-r", site.cache)
    site.start()
    check()


def test_the_past_follows_groups_acls_and_the_root_of_the_mount(lab):
    site = lab.site(options=["allow_other", "history=1d", "bucket=files"]).start()
    for name in ("by-group", "by-acl"):
        (site.mnt / name).write_text("s")
        (site.mnt / name).chmod(0o640)
    os.chown(site.mnt / "by-group", 0, THIRD)
    run(tool("setfacl"), "-m", f"u:{OTHER}:r", site.mnt / "by-acl")
    then = moment(site)
    assert can_read(OTHER, then / "by-acl") and can_read(OTHER, then / "by-group", groups=[THIRD])
    run("setfacl", "-x", f"u:{OTHER}", site.mnt / "by-acl")
    os.chown(site.mnt / "by-group", 0, 0)
    assert not can_read(OTHER, then / "by-acl")
    assert not can_read(OTHER, then / "by-group", groups=[THIRD])

    (site.mnt / "plain").write_text("s")
    site.mnt.chmod(0o700)
    closed = moment(site)
    site.mnt.chmod(0o755)
    assert can_read(OTHER, site.mnt / "plain") and not can_read(OTHER, closed / "plain")


@pytest.mark.parametrize("peer_kind", ["xlfs", "minio"])
def test_a_peer_gets_a_private_directory_before_what_is_in_it(lab, site, peer_kind):
    peer = (lab.site("b") if peer_kind == "xlfs" else lab.minio("b")).start()
    site.add_peer(peer)
    bucket = site.bucket()
    (bucket / "p0").mkdir(0o700)
    for number in range(60):
        (bucket / f"p0/{number}").write_text("s")
    site.sync(peers=True)
    for turn in range(1, 4):
        (bucket / f"p{turn - 1}").rename(bucket / f"p{turn}")
        site.sync(peers=True)
        # Each arrives as a file of its own, and the drive says when.
        stored = peer.drives[0] / "bucket"
        files = [path.stat().st_ctime_ns for path in (stored / f"p{turn}").glob("*/xl.meta")]
        assert len(files) == 60
        assert (stored / f"p{turn}__XLDIR__/xl.meta").stat().st_ctime_ns <= min(files)


def test_a_put_keeps_the_owner_and_permissions_of_what_it_replaces(site):
    bucket, s3 = site.bucket(), site.s3()
    s3.put_object(Bucket="bucket", Key="source", Body=b"new")
    writes = {
        "put": lambda **to: s3.put_object(Body=b"new", **to),
        "timed": lambda **to: s3.put_object(Body=b"new", Metadata={"mtime": "5"}, **to),
        "copy": lambda **to: s3.copy_object(CopySource="bucket/source", **to),
    }

    def in_parts(**to):
        upload_in_parts(s3, to, {1: b"new"})

    for name, write in (writes | {"parts": in_parts}).items():
        path = bucket / name
        path.write_text("old")
        os.chown(path, OWNER, THIRD)
        path.chmod(0o4700)
        run(tool("setfacl"), "-m", f"u:{OTHER}:r", path)
        acl = os.getxattr(path, "system.posix_acl_access")
        write(Bucket="bucket", Key=name)
        wait_until(lambda path=path: path.read_text() == "new")
        found = path.stat()
        assert (found.st_mode, found.st_uid, found.st_gid) == (0o100740, OWNER, THIRD), name
        assert os.getxattr(path, "system.posix_acl_access") == acl

    (bucket / "private").mkdir(0o700)
    s3.put_object(Bucket="bucket", Key="private/", Body=b"")
    assert site.restart().mnt.joinpath("bucket/private").stat().st_mode == 0o40700


def test_a_put_on_a_minio_peer_keeps_them_too(lab, site):
    minio = lab.minio().start()
    site.add_peer(minio)
    path = site.bucket() / "f"
    path.write_text("old")
    path.chmod(0o600)
    site.sync(peers=True)
    minio.s3().put_object(Bucket="bucket", Key="f", Body=b"new")
    wait_until(lambda: path.read_text() == "new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    minio.wait_until_sent("bucket", "f")
    site.xlfs("peer", "verify", site.mnt, "minio")


def test_only_an_administrator_makes_setuid_files_devices_and_capabilities(lab, site):
    bucket = site.bucket()
    user = add_user(lab, site, "writer", statement("Allow", "s3:PutObject s3:GetObject", "*"))
    capability = b"\x01\x01\x13security.capability\x01x"
    for metadata in (
        {"mode": "0104755"},
        {"mode": "0102755"},
        {"mode": "060666"},
        {"s3cmd-attrs": f"mode:{0o104755}/uid:0"},
        {"xlfs": "1,,,", "xlfs-xattrs": base64.b64encode(capability).decode()},
    ):
        to = {"Bucket": "bucket", "Key": "f", "Metadata": metadata}
        assert outcome(user.put_object, **to) == "AccessDenied", metadata
        assert outcome(user.create_multipart_upload, **to) == "AccessDenied", metadata
    assert outcome(user.put_object, Bucket="bucket", Key="d/", Metadata={"mode": "042775"}) == "ok"

    site.s3().put_object(Bucket="bucket", Key="su", Body=b"x", Metadata={"mode": "0104755"})
    assert (bucket / "su").stat().st_mode == 0o104755
    copy = {"Bucket": "bucket", "Key": "f", "CopySource": "bucket/su"}
    assert outcome(user.copy_object, **copy) == "AccessDenied"


def test_anonymous_download_gives_no_old_versions(lab):
    from botocore import UNSIGNED

    site = lab.site().start("history=1d")
    site.bucket()
    old = site.s3().put_object(Bucket="bucket", Key="f", Body=b"secret")["VersionId"]
    site.s3().put_object(Bucket="bucket", Key="f", Body=b"public")
    lab.mc("anonymous", "set", "download", "a/bucket")
    stranger = site.s3()
    stranger.meta.events.register("choose-signer.s3.*", lambda **_: UNSIGNED)
    reader = add_user(lab, site, "reader", statement("Allow", "s3:GetObject s3:ListBucket", "*"))

    for client in (stranger, reader):
        assert client.get_object(Bucket="bucket", Key="f")["Body"].read() == b"public"
        assert client.list_objects_v2(Bucket="bucket")["KeyCount"] == 1
        assert outcome(client.list_object_versions, Bucket="bucket") == "AccessDenied"
        assert outcome(client.get_object, Bucket="bucket", Key="f", VersionId=old) == "AccessDenied"
    allowed = statement("Allow", "s3:GetObjectVersion s3:ListBucketVersions", "*")
    historian = add_user(lab, site, "historian", allowed)
    assert len(historian.list_object_versions(Bucket="bucket")["Versions"]) == 2
    assert historian.get_object(Bucket="bucket", Key="f", VersionId=old)["Body"].read() == b"secret"


def test_a_reader_that_cannot_see_the_acl_gives_no_more_than_it_does(lab, site):
    minio = lab.minio().start()
    site.add_peer(minio)
    bucket = site.bucket("bkt")
    cases = {"granted": (0o600, f"u:{OTHER}:rw", 0o600), "denied": (0o644, f"u:{OTHER}:-", 0o600)}
    for name, (mode, entry, _) in cases.items():
        (bucket / name).write_text("s")
        (bucket / name).chmod(mode)
        run(tool("setfacl"), "-m", entry, bucket / name)
    before = run("getfacl", "-n", *bucket.iterdir()).stdout
    site.sync(peers=True)

    with Proxy(site) as plain:
        plain.hides_site_calls = True
        for host, url in {"of-site": plain.url, "of-minio": minio.url}.items():
            mount = RemoteMount(lab, [url], host).start()
            for name, (_, _, shown) in cases.items():
                assert stat.S_IMODE((mount.mnt / name).stat().st_mode) == shown
            mount.stop()
    site.restart()
    assert run("getfacl", "-n", *bucket.iterdir()).stdout == before

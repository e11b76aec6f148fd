"""A mesh driven by `mc admin replicate`, and the replication of identities and bucket settings."""

import shlex
import shutil

import pytest

from harness import ROOT_PASSWORD, ROOT_USER, run, tool, wait_until
from identities import (
    POPULATED,
    SECRET,
    add_service_account,
    add_user,
    admin,
    alias_of,
    configure,
    outcome,
    populate,
    population,
    refusal,
    request,
    rights,
    settings,
)
from relay import Fault

pytestmark = pytest.mark.time_limit(300)


def start(lab, names):
    return [lab.site(name, drives=1, mount=False).start() for name in names]


def join(lab, *sites):
    lab.mc("admin", "replicate", "add", *(site.name for site in sites))


def members(lab, site):
    info = admin(lab, "replicate", "info", site.name)[0]
    return {entry["name"]: entry for entry in info.get("sites") or []}


def resync_status(lab, site, peer):
    """What mc shows once the resync has ended. It shows it only on a terminal."""
    words = [tool("mc"), "--config-dir", lab.directory / "mc", "admin", "replicate", "resync"]
    command = shlex.join([*map(str, words), "status", "me", "peer"])
    aliases = alias_of(site, ROOT_USER, ROOT_PASSWORD)
    aliases["MC_HOST_peer"] = alias_of(peer, ROOT_USER, ROOT_PASSWORD)["MC_HOST_me"]
    return run("script", "-qec", command, "/dev/null", env=aliases | {"TERM": "screen"}).stdout


def settle(*sites):
    # What a site concludes from the first round goes out in the second.
    for site in sites * 2:
        site.sync(peers=True)


def test_a_mesh_gets_everything_and_says_what_is_unsent(lab):
    a, b, c = start(lab, "abc")
    lab.mc("mb", "--with-lock", "a/bkt")
    populate(lab, a)
    add_service_account(lab, "a", ROOT_USER, "of-root")
    configure(lab, a)
    lab.mc("ilm", "rule", "add", "--expire-days", "90", "a/bkt")
    join(lab, a, b, c)
    settle(a, b, c)
    assert settings(lab, c) == settings(lab, a)
    assert all(settings(lab, c).values())
    assert (population(c), rights(c, "of-root")) == (POPULATED, "rw")
    settle(c)
    shown = lab.mc("admin", "replicate", "status", "b").stdout
    for line in ("1/1 Buckets", "6/6 Policies", "5/5 Users", "1/1 Groups"):
        assert f"{line} in sync" in shown
    assert shown.count("online") == 2

    c.stop()
    a.s3().put_object(Bucket="bkt", Key="unsent", Body=b"12345")
    wait_until(lambda: a.peer(b)["caught_up"] and not a.peer(c)["online"])
    status = admin(lab, "replicate", "status", "a")[0]
    assert status["Metrics"]["queued"]["curr"] == {"count": 1, "bytes": 5}
    assert list(status["BucketStats"]) == ["bkt"]
    shown = lab.mc("admin", "replicate", "status", "a").stdout
    assert "offline" in shown and "0/1 Buckets in sync" in shown

    update = ["replicate", "update", "a", "--deployment-id", members(lab, a)["b"]["deploymentID"]]
    admin(lab, *update, "--mode", "sync", "--bucket-bandwidth", "1G")
    assert "another site" in refusal(lab, "admin", *update, "--endpoint", a.url)
    moved = b.url.replace("127.0.0.1", "localhost")
    admin(lab, *update, "--endpoint", moved)
    entry = members(lab, a.restart())["b"]
    assert (entry["sync"], entry["defaultbandwidth"]["set"]) == ("enable", True)
    c.start()
    wait_until(lambda: members(lab, c)["b"]["endpoint"] == moved, "the new URL")
    assert members(lab, c)["b"]["sync"] == members(lab, b)["a"]["sync"] == ""

    # From here on the others reach c as through a load balancer.
    relay = lab.relay(c)
    admin(lab, *update[:-1], members(lab, a)["c"]["deploymentID"], "--endpoint", c.peer_url)
    admin(lab, "replicate", "resync", "start", "a", "c")
    assert "Completed" in resync_status(lab, a, c)
    relay.set(Fault.CUT)
    admin(lab, "replicate", "resync", "start", "a", "c")
    admin(lab, "replicate", "resync", "cancel", "a", "c")
    assert "Canceled" in resync_status(lab, a, c)


def test_changes_in_a_partition_converge_and_nothing_comes_back(lab):
    a, b, c = sites = [lab.site(name, drives=1, mount=False) for name in "abc"]
    a.skew_clock(240).start()
    b.skew_clock(-240).start()
    c.start()
    join(lab, a, b, c)
    lab.mc("mb", "a/bkt", "a/gone", "a/again")
    populate(lab, a)
    lab.mc("tag", "set", "a/bkt", "by=a")
    lab.mc("anonymous", "set", "public", "a/again")
    settle(*sites)

    b.stop()
    admin(lab, "user", "rm", "a", "ann")
    admin(lab, "policy", "attach", "a", "writeonly", "--user", "bob")
    lab.mc("rb", "a/gone", "a/again")
    lab.mc("mb", "a/again")
    a.stop()
    c.stop()
    # Its clock is behind, but it has seen what it changes.
    b.start()
    add_service_account(lab, "b", "ann", "late")
    admin(lab, "user", "enable", "b", "off")
    admin(lab, "group", "rm", "b", "staff", "bob")
    lab.mc("tag", "set", "b/bkt", "by=b")
    lab.mc("tag", "set", "b/gone", "by=b")
    lab.mc("anonymous", "set", "none", "b/bkt/public/")
    a.start()
    c.start()
    settle(*sites)
    admin(lab, "replicate", "resync", "start", "c", "a")
    settle(*sites)
    for site in sites:
        found = {key: rights(site, key) for key in ("ann", "late", "reader", "bob", "off")}
        assert found == {"ann": None, "late": None, "reader": None, "bob": "w", "off": "r"}
        assert [bucket["Name"] for bucket in site.s3().list_buckets()["Buckets"]] == [
            "again",
            "bkt",
        ]
        assert site.s3().get_bucket_tagging(Bucket="bkt")["TagSet"] == [{"Key": "by", "Value": "b"}]
        assert [request(site, "GET", path)[0] for path in ("/again", "/bkt/public/file")] == [
            403
        ] * 2


def test_a_destroyed_site_is_removed_and_rebuilt(lab):
    a, b, c = start(lab, "abc")
    join(lab, a, b, c)
    lab.mc("mb", "b/bkt")
    settle(b)
    c.stop()
    b.s3().put_object(Bucket="bkt", Key="file", Body=b"only a has it")
    add_user(lab, b, "ann")
    wait_until(lambda: b.peer(a)["caught_up"])
    assert rights(a, "ann") == ""
    b.kill()
    shutil.rmtree(b.drives[0])
    b.drives[0].mkdir()

    assert "cannot reach" in lab.mc("admin", "replicate", "rm", "a", "b", "--force").stdout
    a.restart()
    c.start()
    wait_until(lambda: set(members(lab, c)) == {"a", "c"}, "the survivor to be told")
    b.start("format")
    join(lab, c, b)
    settle(a, c)
    for site in (b, c):
        assert site.s3().get_object(Bucket="bkt", Key="file")["Body"].read() == b"only a has it"
        assert outcome(site.s3("ann", SECRET).list_buckets) == "AccessDenied"
    assert all(set(members(lab, site)) == {"a", "b", "c"} for site in (a, b, c))
    lab.mc("admin", "replicate", "rm", "b", "--all", "--force")
    assert [members(lab, site) for site in (a, b, c)] == [{}] * 3


def test_a_refused_join_names_its_cause_and_changes_nothing(lab):
    a, b, full = start(lab, ["a", "b", "full"])
    for site in (a, full):
        site.s3().create_bucket(Bucket="bkt")
        site.s3().put_object(Bucket="bkt", Key="file", Body=b"")

    def refused(*names, **options):
        return refusal(lab, "admin", "replicate", "add", *names, **options)

    wrong = {"MC_HOST_b": f"http://{ROOT_USER}:wrong-secret@127.0.0.1:{b.port}"}
    assert "refused the credentials" in refused("a", "b", env=wrong)
    assert "this site itself" in refused("a", "a")
    assert "given twice" in refused("a", "b", "b")
    assert "both this site and full hold data" in refused("a", "b", "full")
    assert [members(lab, site) for site in (a, b, full)] == [{}] * 3
    assert "Status" not in a.s3().get_bucket_versioning(Bucket="bkt")
    join(lab, a, b)
    assert "already a peer" in refused("a", "b")
    assert "already replicates with a" in refused("full", "b")
    assert "the group has" in refusal(lab, "admin", "replicate", "rm", "a", "absent", "--force")

"""A catalog on two sites: what the replica shows, and failing over and back."""

import contextlib
import json
import random
import re
import threading
import time

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from harness import REPOSITORY, ROOT_ENVIRONMENT, wait_until
from iceberg_clients import (
    DB,
    IcebergError,
    PyIceberg,
    Rest,
    add_engineer,
    configure,
    status,
    tables,
    view_version,
)
from iceberg_files import SCHEMA, File, snapshot_updates
from relay import Fault
from s3_wire import Wire

STRICT = "replica_catalog_consistency=strict"


@pytest.fixture(scope="module")
def iceberg():
    with contextlib.closing(PyIceberg()) as client:
        yield client


@pytest.fixture
def strict_pair(lab):
    """The catalogs of a primary and of its strict replica."""
    primary, replica = lab.site("east").start(), lab.site("west").start()
    configure(replica, "replica_catalog=on", STRICT)
    primary.add_peer(replica)
    return Rest(primary).make_lake(), Rest(replica)


def row_of(site, name):
    return next((row for row in status(site)["tables"] if row["name"] == f"db.{name}"), {})


def follow_runbook(heading, east, west):
    """Runs the commands under a heading of the manual, and gives their output."""
    manual = (REPOSITORY / "man/xlfs-tables.7.md").read_text()
    section = manual.split(f"## {heading}\n")[1].split("\n#")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    assert script
    output = ""
    for line in script.splitlines():
        for site in (east, west):
            line = line.replace(f"/mnt/{site.name}", str(site.mnt))
            line = line.replace(f"http://{site.name}:9000", site.peer_url)
        program, *words = line.split()
        command = {"mc": east.lab.mc, "xlfs": east.xlfs}[program]
        output += command(*words, env=ROOT_ENVIRONMENT).stdout
    return output


def test_pyiceberg_reads_on_the_replica_what_it_wrote_on_the_primary(strict_pair, iceberg):
    primary, replica = strict_pair
    east, west = primary.site, replica.site

    def check(name, numbers):
        replica.wait_for(primary, name)
        assert iceberg(west, "rows", f"db.{name}") == iceberg(east, "rows", f"db.{name}")
        assert iceberg.numbers(west, f"db.{name}") == numbers

    iceberg(east, "create", "db.t", {})
    iceberg(east, "append", "db.t", [1, 2])
    check("t", [1, 2])
    iceberg(east, "overwrite", "db.t", [3])
    iceberg(east, "evolve", "db.t")
    location = iceberg(east, "append", "db.t", [4, 5])
    assert iceberg(east, "expire", "db.t") == 2
    check("t", [3, 4, 5])
    assert iceberg(west, "rows", "db.t")[0] == {"n": 3, "s": "z/w", "ratio": None}
    with pytest.raises(IcebergError, match="CommitFailedException"):
        iceberg(east, "append_twice_from_one_load", "db.t")
    iceberg(east, "call", "rename_table", "db.t", "db.renamed")
    check("renamed", [3, 4, 5, 99])
    iceberg(east, "call", "drop_table", "db.renamed")
    iceberg(east, "register", "db.again", location)
    check("again", [3, 4, 5])
    iceberg(east, "create_staged", "db.staged", [6])
    check("staged", [6])
    for codec, version in [("null", "1"), ("zstd", "2"), ("bzip2", "2")]:
        properties = {"write.avro.compression-codec": codec, "format-version": version}
        iceberg(east, "create", f"db.{codec}", properties)
        iceberg(east, "append", f"db.{codec}", [7])
        check(codec, [7])
        iceberg(east, "call", "purge_table", f"db.{codec}")
    east.sync(peers=True)
    expected = [["db", "again"], ["db", "staged"]]
    wait_until(lambda: iceberg(west, "call", "list_tables", "db") == expected, "the drops")
    assert len(list((west.mnt / "lake").iterdir())) == 2

    with pytest.raises(IcebergError, match="holds a replica"):
        iceberg(west, "append", "db.again", [8])
    assert "holds a replica" in replica.refusal("DELETE", f"{DB}/tables/again")


def test_pyiceberg_needs_one_credential_on_both_sites_and_across_a_failover(strict_pair, iceberg):
    primary, replica = strict_pair
    east, west = primary.site, replica.site
    login = {"credential": add_engineer(east)}
    iceberg(east, "create", "sales.t", {"write.metadata.compression-codec": "gzip"}, **login)
    iceberg(east, "append", "sales.t", [1, 2], **login)
    iceberg(east, "upsert", "sales.t", [2, 3], **login)
    iceberg(east, "overwrite", "sales.t", [1, 2, 3, 4], **login)
    iceberg(east, "create_staged", "db.staged", [5], **login)
    east.sync(peers=True)
    replica.wait_for(primary, "staged")
    assert iceberg.numbers(west, "sales.t", **login) == [1, 2, 3, 4]
    with pytest.raises(IcebergError, match="ACCESS_DENIED"):
        iceberg(west, "append", "db.staged", [6], **login)

    east.kill()
    tables(west, "failover")
    iceberg(west, "append", "db.staged", [7], **login)
    assert iceberg.numbers(west, "db.staged", **login) == [5, 7]


def test_a_long_scan_interval_pauses_the_replica_but_not_a_failover(strict_pair):
    primary, replica = strict_pair
    home = primary.create("t")["location"]
    primary.create("dropped")
    replica.wait_for(primary, "dropped")

    def commit_while_paused(number, data):
        shown = replica.location("t")
        primary.commit("t", *primary.snapshot_of(home, number, [data]))
        primary.site.sync(peers=True)
        wait_until(lambda: row_of(replica.site, "t")["latestVersion"] == number + 1, "the record")
        assert row_of(replica.site, "t")["reason"] == "waiting for the next scan"
        assert replica.location("t") == shown != primary.location("t")
        return primary.location("t")

    configure(replica.site, "replica_catalog_scan_interval=1h")
    primary("DELETE", f"{DB}/tables/dropped")
    commit_while_paused(1, primary.put(f"{home}/1", b"rows"))
    assert replica.location("dropped")
    cycles = status(replica.site)["cycles"]
    configure(replica.site, "replica_catalog_scan_interval=1m")
    wait_until(lambda: status(replica.site)["cycles"] > cycles, "the scan")
    assert [replica.location("t"), replica.location("dropped")] == [primary.location("t"), None]

    configure(replica.site, "replica_catalog_scan_interval=1h")
    whole = commit_while_paused(2, primary.put(f"{home}/2", b"rows"))
    commit_while_paused(3, File(f"{home}/never", 1))
    primary.site.kill()
    report = json.loads(tables(replica.site, "failover", "--json").stdout)
    assert [row["missingFiles"] for row in report["leftBehind"]] == [1]
    assert replica.location("t") == whole


def test_views_delete_files_and_transactions_wait_for_their_files(strict_pair):
    primary, replica = strict_pair
    view = {"name": "v", "schema": SCHEMA, "view-version": view_version("select 1")}
    primary("POST", f"{DB}/views", view)
    replica.wait_for(primary, "v", "views")

    v3, v2 = primary.create("v3", properties={"format-version": "3"}), primary.create("v2")
    homes = v3["location"], v2["location"]
    replica.wait_for(primary, "v2")
    before = [replica.location(name) for name in ("v3", "v2")]
    vectors = File(f"{homes[0]}/vectors.puffin", 4, content=1)
    files = [primary.put(f"{homes[0]}/data", b"rows"), vectors, vectors]
    members = {
        "v3": primary.snapshot_of(homes[0], 1, files, first_row_id=0, added_rows=3),
        "v2": primary.snapshot_of(homes[1], 1, [primary.put(f"{homes[1]}/equal", b"keys", 2)]),
    }
    changes = [
        {"identifier": {"namespace": ["db"], "name": name}, "requirements": [], "updates": updates}
        for name, updates in members.items()
    ]
    primary("POST", "lake/transactions/commit", {"table-changes": changes})
    primary.site.sync(peers=True)
    missing = vectors.path.removeprefix("s3://lake/")
    wait_until(lambda: row_of(replica.site, "v3")["missingFileNames"] == [missing], "the scan")
    row = row_of(replica.site, "v3")
    assert [row[name] for name in ("verifiedVersion", "latestVersion", "missingFiles")] == [1, 2, 1]
    assert "other tables of a transaction" in tables(replica.site, "status").stdout
    assert [replica.location(name) for name in ("v3", "v2")] == before

    # The default interval is a minute, so only the file's arrival can bring this about.
    primary.put(vectors.path, b"bits")
    replica.wait_for(primary, "v3")
    assert replica.location("v2") == primary.location("v2")

    # Nor does expiry take a file from the version that is shown.
    primary.site.s3().delete_object(Bucket="lake", Key=missing)
    wait_until(lambda: "needs it" in json.dumps(primary.site.status()), "the delete to be put off")
    assert (replica.site.mnt / "lake" / missing).read_bytes() == b"bits"

    primary.commit("v2", *snapshot_updates(2, "s3://elsewhere/list.avro"))
    primary.commit(
        "v3",
        *primary.snapshot_of(
            homes[0], 2, [File(f"{homes[0]}/never", 1)], first_row_id=3, added_rows=0
        ),
    )
    configure(
        replica.site, "replica_catalog_scan_interval=1s", "replica_catalog_missing_file_retry=1s"
    )
    wait_until(lambda: row_of(replica.site, "v3")["retriedFiles"], "the primary to be asked")
    assert "s3://elsewhere/list.avro is outside" in row_of(replica.site, "v2")["reason"]
    assert "bad files hold back 1" in json.dumps(replica.site.status())

    shown = [replica.location(name) for name in ("v3", "v2")]
    saved = json.loads(tables(replica.site, "reset", "--yes", "--json").stdout)["rebuildBackups"]
    backup = json.loads((replica.site.mnt / saved[0].removeprefix("s3://")).read_text())
    assert set(shown) < {entry.get("metadata-location") for entry in backup["entries"]}
    assert [replica.location(name) for name in ("v3", "v2")] == shown
    report = json.loads(tables(replica.site, "failover", "--json").stdout)
    assert sorted(row["name"] for row in report["leftBehind"]) == ["db.v2", "db.v3"]
    assert [replica.location(name) for name in ("v3", "v2")] == shown


def test_a_refused_removal_by_force_leaves_a_warehouse_whole(strict_pair):
    primary, replica = strict_pair
    data = primary.put(f"{primary.create('t')['location']}/data", b"rows")
    location = primary.location("t")
    reply = Wire(primary.site.port)("DELETE", "/lake", {}, {"x-minio-force-delete": "true"})
    assert reply.code == "InvalidBucketState"
    primary.site.sync(peers=True)
    replica.wait_for(primary, "t")
    for rest in (primary, replica):
        assert rest.location("t") == location
        assert (rest.site.mnt / data.path.removeprefix("s3://")).read_bytes() == b"rows"


def test_a_primary_killed_at_random_leaves_whole_tables_and_transactions(strict_pair):
    primary, replica = strict_pair
    homes = {name: primary.create(name)["location"] for name in "ab"}
    numbers = iter(range(1, 10**6))
    chance = random.Random(1)

    def commit_both():
        number, changes = next(numbers), []
        for name, home in homes.items():
            # A large file takes the slow lane, so records overtake it.
            data = primary.put(f"{home}/data{number}", bytes(chance.choice([9, 3 << 19])))
            updates = primary.snapshot_of(home, number, [data])
            identifier = {"namespace": ["db"], "name": name}
            changes.append({"identifier": identifier, "requirements": [], "updates": updates})
        primary("POST", "lake/transactions/commit", {"table-changes": changes})

    def write_until_killed():
        with contextlib.suppress(OSError, BotoCoreError, ClientError):
            while True:
                commit_both()

    def head(rest, name):
        return rest("GET", f"{DB}/tables/{name}")["metadata"]["current-snapshot-id"]

    def check_replica():
        a, b, a_again = (head(replica, name) for name in "aba")
        assert a <= b <= a_again
        for home, number in zip(homes.values(), (a, b), strict=True):
            for file in (f"data{number}", f"m{number}-0.avro", f"list{number}.avro"):
                assert (replica.site.mnt / home.removeprefix("s3://") / file).read_bytes()

    commit_both()
    replica.wait_for(primary, "a")
    for _ in range(4):
        writer = threading.Thread(target=write_until_killed)
        writer.start()
        try:
            deadline = time.monotonic() + chance.uniform(0.2, 0.8)
            while time.monotonic() < deadline:
                check_replica()
        finally:
            primary.site.kill()
            writer.join()
        check_replica()
        primary.site.start()
        assert head(primary, "a") == head(primary, "b") >= head(replica, "a")
    commit_both()
    replica.wait_for(primary, "b")
    check_replica()


@pytest.mark.time_limit(240)
def test_the_runbook_fails_over_and_back(lab, iceberg):
    east, west = lab.site("east").start(), lab.site("west").start()
    link = lab.relay(west)
    follow_runbook("Set up", east, west)
    iceberg(east, "create", "db.t", {})
    iceberg(east, "append", "db.t", [1, 2])
    Rest(west).wait_for(Rest(east), "t")
    assert re.search(r"db\.t +table +2 +2 +0 +0", follow_runbook("Monitor", east, west))

    # Neither these commits nor the deletion of the first files reach the replica.
    link.set(Fault.CUT)
    first_files = east.s3().list_objects_v2(Bucket="lake")["Contents"]
    iceberg(east, "overwrite", "db.t", [666])
    iceberg(east, "expire", "db.t")
    iceberg(east, "create", "db.unsent", {})
    for file in first_files:
        if file["Key"].endswith(".avro"):
            east.s3().delete_object(Bucket="lake", Key=file["Key"])
        elif file["Key"].endswith(".parquet"):
            version = east.s3().head_object(Bucket="lake", Key=file["Key"])["VersionId"]
            east.s3().delete_object(Bucket="lake", Key=file["Key"], VersionId=version)
    tables(east, "warehouse create", "local")
    east.kill()
    link.set(Fault.NONE)

    assert "is now the primary" in follow_runbook("Fail over", east, west)
    assert "replica_catalog=off" in lab.mc("admin", "config", "get", "west", "tables").stdout
    iceberg(west, "append", "db.t", [3])
    east.start()
    with pytest.raises(IcebergError):
        iceberg(east, "append", "db.t", [667])
    wait_until(lambda: status(east)["status"] == "replica", "the old primary to give way")

    def check(primary, replica, numbers):
        assert [status(site)["status"] for site in (primary, replica)] == ["primary", "replica"]
        iceberg(primary, "append", "db.t", numbers[-1:])
        Rest(replica).wait_for(Rest(primary), "t")
        for site in (primary, replica):
            assert iceberg.numbers(site, "db.t") == numbers
            assert iceberg(site, "call", "list_tables", "db") == [["db", "t"]]
            assert status(site)["warnings"] == []
        primary.sync(peers=True)

    assert "replica" in follow_runbook("Bring the old primary back as the replica", east, west)
    # The commands for a switch by hand find their work done.
    tables(east, "resync open")
    tables(east, "resync rebuild", "--yes")
    east.restart()
    check(west, east, [1, 2, 3, 4])
    assert len(list((east.mnt / "lake").glob("*/data/*.parquet"))) == 4
    follow_runbook("Fail back", east, west)
    check(east, west, [1, 2, 3, 4, 5])
    follow_runbook("Repair", east, west)
    wait_until(lambda: "completed" in tables(east, "backfill status").stdout, "the backfill")
    check(east, west, [1, 2, 3, 4, 5, 6])


def test_beside_a_primary_that_answers_the_operator_chooses(strict_pair, iceberg):
    east, west = (catalog.site for catalog in strict_pair)
    iceberg(east, "create", "db.t", {})
    iceberg(east, "append", "db.t", [1])
    east.sync(peers=True)
    tables(west, "failover", "--yes")
    for site in (east, west):
        wait_until(lambda site=site: "two primaries" in json.dumps(site.status()), "the warning")
    assert "resync open" in tables(east, "resync rebuild", "--yes", check=False).stderr
    iceberg(west, "append", "db.t", [2])
    tables(east, "resync open")
    west.xlfs("peer", "resync", west.mnt, "east")
    west.sync(peers=True)
    tables(east, "resync rebuild", "--yes")
    assert status(east)["status"] == "replica"
    assert iceberg.numbers(east, "db.t") == [1, 2]


def test_taking_over_a_site_takes_its_tables_too(strict_pair, iceberg):
    east, west = (catalog.site for catalog in strict_pair)
    west.xlfs("role", west.mnt, "passive")
    iceberg(east, "create", "db.t", {})
    iceberg(east, "append", "db.t", [1])
    west.xlfs("role", west.mnt, "active", "--take-over")
    iceberg(west, "append", "db.t", [2])
    wait_until(lambda: status(east)["status"] == "replica", "the old primary to give way")
    Rest(east).wait_for(Rest(west), "t")
    assert iceberg.numbers(east, "db.t") == [1, 2]


def test_files_that_a_table_took_from_another_bucket_survive_a_failover(strict_pair, iceberg):
    east, west = (catalog.site for catalog in strict_pair)
    for name in ("source", "t"):
        iceberg(east, "create", f"db.{name}", {})
    iceberg(east, "append", "db.source", list(range(200)))
    (data,) = (east.mnt / "lake").glob("*/data/*.parquet")
    east.s3().create_bucket(Bucket="landing")
    east.s3().put_object(Bucket="landing", Key="day/rows.parquet", Body=data.read_bytes())
    iceberg(east, "add_files", "db.t", ["s3://landing/day/rows.parquet"])
    east.sync(peers=True)
    east.kill()
    assert "No commit" in tables(west, "failover", "--yes").stdout
    assert iceberg.numbers(west, "db.t") == list(range(200))


def test_roles_are_validated_and_a_late_replica_catches_up(lab):
    a, b, c = (lab.site(name, mount=False).start() for name in "abc")
    for site in (b, c):
        configure(site, "replica_catalog=on")
    with pytest.raises(AssertionError, match="a tables replica must have exactly one peer"):
        b.add_peer(c)
    for site in (b, c):
        configure(site, "replica_catalog=off")
    a.add_peer(b)
    primary = Rest(a).make_lake()
    primary.create("t")
    wait_until(lambda: "two primaries" in json.dumps(status(b)["warnings"]), "the warning")
    assert Rest(b).location("t") is None
    assert "primary already" in tables(b, "failover", check=False).stderr

    configure(b, "replica_catalog=on")
    Rest(b).wait_for(primary, "t")
    # A drill: what the replica commits while it is promoted gives way to the real primary.
    tables(b, "failover")
    Rest(b).create("drill")
    primary.commit("t", {"action": "set-properties", "updates": {"during": "drill"}})
    configure(b, "replica_catalog=on")
    Rest(b).wait_for(primary, "t")
    assert Rest(b).location("drill") is None
    assert "cannot be two" in configure(a, "replica_catalog=on", check=False).stderr
    with pytest.raises(AssertionError, match="a tables replica must have exactly one peer"):
        a.add_peer(c)

    primary("DELETE", f"{DB}/tables/t")
    primary("DELETE", DB)
    primary("POST", "warehouses", {"name": "spare"})
    a.sync(peers=True)
    assert tables(b, "warehouse list").stdout == "lake\nspare\n"
    for name in ("lake", "spare"):
        primary("DELETE", f"warehouses/{name}")
    a.sync(peers=True)
    assert tables(b, "warehouse list").stdout == ""
    # The drill's files keep the other bucket.
    assert [bucket["Name"] for bucket in b.s3().list_buckets()["Buckets"]] == ["lake"]
    configure(b, "replica_catalog=off")
    a.add_peer(c)
    assert "exactly two sites" in configure(b, "replica_catalog=on", check=False).stderr

"""The Iceberg REST catalog of one site, over raw HTTP."""

import errno
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from iceberg_clients import DB, Rest, configure, status, tables, view_version
from iceberg_files import SCHEMA, snapshot_updates

BIG = 2**63 - 1
UUID = "11111111-2222-4333-8444-555555555555"


@pytest.fixture
def rest(site):
    return Rest(site).make_lake()


def update(action, **fields):
    return {"action": action} | {name.replace("_", "-"): value for name, value in fields.items()}


def column(id, name, type):
    return {"id": id, "name": name, "type": type, "required": False}


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def ids(metadata, items, key):
    return [item[key] for item in metadata.get(items, [])]


def keys(site, prefix=""):
    listed = site.s3().list_object_versions(Bucket="lake", Prefix=prefix.removeprefix("s3://lake/"))
    return [version["Key"] for version in listed.get("Versions", [])]


def test_every_update_has_its_effect_and_survives_a_kill(site, rest):
    nested = "string"
    for level in range(20):
        nested = struct(column(100 + level, "deep", nested))
    by_day = {"source-id": 8, "name": "day", "transform": "day"}
    table = rest.create(
        "t",
        schema=struct(column(7, "deep", nested), column(8, "at", "date")),
        properties={"format-version": "1", "a": "1"},
        **{"partition-spec": {"fields": [by_day]}},
    )
    assert table["location"] == f"s3://lake/{table['table-uuid']}"
    assert table["partition-spec"] == [by_day | {"source-id": 2, "field-id": 1000}]
    assert (table["last-column-id"], table["properties"]) == (22, {"a": "1"})

    order = {
        "source-id": 2,
        "transform": "identity",
        "direction": "asc",
        "null-order": "nulls-last",
    }
    statistics = {"snapshot-id": BIG, "statistics-path": "s3://lake/s", "file-size-in-bytes": 1}
    puffin = statistics | {"file-footer-size-in-bytes": 1, "blob-metadata": []}
    key = {"key-id": "k", "encrypted-key-metadata": "AA=="}
    table = rest.commit(
        "t",
        update("assign-uuid", uuid=table["table-uuid"]),
        update("upgrade-format-version", format_version=3),
        update("add-schema", schema=struct(column(2, "at", "date"), column(30, "v", "variant"))),
        update("set-current-schema", schema_id=-1),
        update("add-spec", spec={"fields": [{"source-id": 2, "name": "y", "transform": "year"}]}),
        update("set-default-spec", spec_id=-1),
        update("add-sort-order", sort_order={"order-id": 9, "fields": [order]}),
        update("set-default-sort-order", sort_order_id=-1),
        *snapshot_updates(BIG - 1, "s3://lake/l", timestamp_ms=1, first_row_id=0, added_rows=5),
        *snapshot_updates(BIG, "s3://lake/l", timestamp_ms=2, first_row_id=5, added_rows=2),
        update("set-snapshot-ref", ref_name="v", type="tag", snapshot_id=BIG, max_ref_age_ms=5),
        update("set-statistics", statistics=puffin),
        update("set-partition-statistics", partition_statistics=statistics),
        update("add-encryption-key", encryption_key=key),
        update("set-properties", updates={"b": "<é>"}),
        update("remove-properties", removals=["a"]),
        update("set-location", location="s3://lake/moved/"),
    )
    expected = {
        "format-version": 3,
        "current-schema-id": 1,
        "last-column-id": 30,
        "default-spec-id": 1,
        "last-partition-id": 1001,
        "default-sort-order-id": 1,
        "current-snapshot-id": BIG,
        "last-sequence-number": BIG,
        "next-row-id": 7,
        "snapshot-log": [{"snapshot-id": BIG, "timestamp-ms": 2}],
        "statistics": [puffin],
        "partition-statistics": [statistics],
        "encryption-keys": [key],
        "properties": {"b": "<é>"},
        "location": "s3://lake/moved",
    }
    assert {name: table[name] for name in expected} == expected
    assert table["refs"]["v"] == {"type": "tag", "snapshot-id": BIG, "max-ref-age-ms": 5}
    heads = rest("GET", f"{DB}/tables/t?snapshots=refs")["metadata"]
    assert ids(heads, "snapshots", "snapshot-id") == [BIG]

    table = rest.commit(
        "t",
        update("remove-snapshots", snapshot_ids=[BIG - 1]),
        update("remove-snapshot-ref", ref_name="v"),
        update("remove-statistics", snapshot_id=BIG),
        update("remove-partition-statistics", snapshot_id=BIG),
        update("remove-partition-specs", spec_ids=[0]),
        update("remove-schemas", schema_ids=[0]),
        update("remove-encryption-key", key_id="k"),
    )
    assert ids(table, "snapshots", "snapshot-id") == [BIG] and list(table["refs"]) == ["main"]
    assert ids(table, "schemas", "schema-id") == ids(table, "partition-specs", "spec-id") == [1]
    assert not any(map(table.get, ["statistics", "partition-statistics", "encryption-keys"]))
    assert len(table["metadata-log"]) == 2
    site.kill()
    site.start()
    assert rest("GET", f"{DB}/tables/t")["metadata"] == table


def test_requirements_bad_commits_and_races_change_nothing(rest):
    uuid = rest.create("t")["table-uuid"]
    rest.commit("t", *snapshot_updates(BIG, "s3://lake/l", timestamp_ms=1, sequence_number=1))
    path, before = f"{DB}/tables/t", rest.location("t")
    change = update("set-properties", updates={"a": "1"})
    for kind, field, right, wrong in [
        ("table-uuid", "uuid", uuid, UUID),
        ("ref-snapshot-id", "snapshot-id", BIG, BIG - 1),
        ("ref-snapshot-id", "snapshot-id", BIG, None),
        ("last-assigned-field-id", "last-assigned-field-id", 1, 2),
        ("current-schema-id", "current-schema-id", 0, 1),
        ("last-assigned-partition-id", "last-assigned-partition-id", 999, 1000),
        ("default-spec-id", "default-spec-id", 0, 1),
        ("default-sort-order-id", "default-sort-order-id", 0, 1),
    ]:
        requirement = {"type": f"assert-{kind}", "ref": "main"}
        rest.commit("t", requirements=[requirement | {field: right}])
        body = {"requirements": [requirement | {field: wrong}], "updates": [change]}
        assert rest.refusal("POST", path, body).startswith("409 CommitFailedException"), kind

    def layout(*fields):
        schema = update("add-schema", schema=struct(*fields))
        return [schema, update("set-current-schema", schema_id=-1)]

    by_hour = {"fields": [{"source-id": 1, "name": "h", "transform": "hour"}]}
    for updates, expected in [
        ([update("explode")], "'explode' is not an update"),
        ([update("assign-uuid", uuid=UUID)], "cannot be changed"),
        ([update("upgrade-format-version", format_version=1)], "from 2 to 3"),
        ([update("upgrade-format-version", format_version=4)], "from 2 to 3"),
        ([update("set-current-schema", schema_id=-1)], "added none"),
        ([update("remove-schemas", schema_ids=[0])], "in use"),
        (layout(column(1, "n", "wide")), "'wide' is not an Iceberg type"),
        (layout(column(1, "n", "variant")), "format version 3"),
        (layout(column(1, "a", "int"), column(1, "b", "int")), "two fields have the id 1"),
        ([update("add-spec", spec=by_hour), update("set-default-spec", spec_id=-1)], "take a long"),
        (snapshot_updates(5, "s3://lake/l")[1:], "unknown snapshot"),
        (snapshot_updates(BIG + 1, "s3://lake/l"), "64-bit"),
        ([update("set-location", location="s3://other/t")], "outside the warehouse"),
        ([update("set-location", location="s3://lake/.xlfs.sys")], "outside the warehouse"),
        ([update("set-properties", updates={"a": 1})], "an object of strings"),
    ]:
        refusal = rest.refusal("POST", path, {"requirements": [], "updates": [change, *updates]})
        assert refusal.startswith("400 BadRequestException") and expected in refusal
    assert "not valid JSON" in rest.refusal("POST", path, b'{"updates": [')
    assert "nested over" in rest.refusal("POST", path, b"[" * 100000)
    assert rest.location("t") == before

    def race(number):
        head = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": BIG}
        body = {"requirements": [head], "updates": snapshot_updates(number, "s3://lake/l")}
        return rest.send("POST", path, body)[0]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(race, range(2, 10))) == [200] + [409] * 7


def test_transactions_staged_tables_and_views(rest):
    def member(name, *requirements, updates=()):
        identifier = {"namespace": ["db"], "name": name}
        updates = [*updates, update("set-properties", updates={"step": "1"})]
        return {"identifier": identifier, "requirements": requirements, "updates": updates}

    rest.create("a")
    staged = rest.create("b", **{"stage-create": True})
    assert rest.send("HEAD", f"{DB}/tables/b")[0] == 404
    birth = [
        update("assign-uuid", uuid=staged["table-uuid"]),
        update("add-schema", schema=SCHEMA),
        update("set-current-schema", schema_id=-1),
    ]
    creation = member("b", {"type": "assert-create"}, updates=birth)
    stale = member("a", {"type": "assert-current-schema-id", "current-schema-id": 5})
    path = "lake/transactions/commit"
    assert rest.refusal("POST", path, {"table-changes": [creation, stale]}).startswith("409")
    assert "twice" in rest.refusal("POST", path, {"table-changes": [member("a"), member("a")]})
    assert rest.location("b") is None
    rest("POST", path, {"table-changes": [creation, member("a")]})
    for name in "ab":
        assert rest("GET", f"{DB}/tables/{name}")["metadata"]["properties"] == {"step": "1"}
    assert rest.location("b").startswith(staged["location"])
    assert rest.refusal("POST", f"{DB}/tables/b", creation).startswith("409 CommitFailed")
    rest("POST", f"{DB}/tables/a/metrics", {"report-type": "scan-report"})

    def replace(version, uuid):
        updates = [
            update("add-view-version", view_version=version),
            update("set-current-view-version", view_version_id=-1),
        ]
        return {"requirements": [{"type": "assert-view-uuid", "uuid": uuid}], "updates": updates}

    request = {"schema": SCHEMA, "view-version": view_version("select 1"), "properties": {}}
    assert rest.refusal("POST", f"{DB}/views", request | {"name": "a"}).startswith("409 Already")
    uuid = rest("POST", f"{DB}/views", request | {"name": "v"})["metadata"]["view-uuid"]
    path = f"{DB}/views/v"
    assert rest.refusal("POST", path, replace(view_version("select 2"), UUID)).startswith("409")
    assert "lose its spark" in rest.refusal("POST", path, replace(view_version("2", "trino"), uuid))
    for number in range(2, 13):
        view = rest("POST", path, replace(view_version(f"select {number}"), uuid))["metadata"]
    assert ids(view, "versions", "version-id") == ids(view, "version-log", "version-id")
    assert ids(view, "versions", "version-id") == list(range(3, 13))
    location = rest.location("v", "views")
    old, new = ({"namespace": ["db"], "name": name} for name in "vw")
    rest("POST", "lake/views/rename", {"source": old, "destination": new})
    assert rest("GET", f"{DB}/views")["identifiers"] == [new]
    assert rest.refusal("GET", f"{DB}/tables/w").startswith("404 NoSuchTableException")
    rest("DELETE", f"{DB}/views/w")
    assert rest.refusal("GET", f"{DB}/views/w").startswith("404 NoSuchViewException")
    registered = rest("POST", f"{DB}/register-view", {"name": "x", "metadata-location": location})
    assert registered["metadata"] == view


def test_namespaces_and_pages(rest):
    odd = ["a b", "c/d+é"]
    made = rest("POST", "lake/namespaces", {"namespace": odd, "properties": {"x": "1", "y": "2"}})
    path = "lake/namespaces/a+b%1Fc%2Fd%2B%C3%A9"
    reply = rest("POST", f"{path}/properties", {"updates": {"z": "3"}, "removals": ["x", "q"]})
    assert reply == {"updated": ["z"], "removed": ["x"], "missing": ["q"]}
    properties = {"y": "2", "z": "3", "location": made["properties"]["location"]}
    assert rest("GET", path) == {"namespace": odd, "properties": properties}
    assert properties["location"].startswith("s3://lake/namespace-")
    for setting in ("lake", "s3%3A%2F%2Flake", "s3a%3A%2F%2Flake%2F"):
        assert rest("GET", f"config?warehouse={setting}")["overrides"] == {"prefix": "lake"}
    assert rest("GET", "lake/namespaces")["namespaces"] == [["a b"], ["db"]]
    assert rest("GET", "lake/namespaces?parent=a%20b")["namespaces"] == [odd]
    for method, target, body, expected in [
        ("POST", f"{path}/properties", {"updates": {"z": ""}, "removals": ["z"]}, "422 Unproc"),
        ("POST", "lake/namespaces", {"namespace": ["db"]}, "409 AlreadyExistsException"),
        ("POST", "lake/namespaces", {"namespace": ["a\nb"]}, "400 BadRequestException"),
        ("DELETE", "lake/namespaces/a%20b", None, "409 NamespaceNotEmptyException"),
        ("GET", "lake/namespaces/none/tables", None, "404 NoSuchNamespaceException"),
        ("GET", "config?warehouse=none", None, "404 NoSuchWarehouseException"),
        ("GET", "config?warehouse=s3%3A%2F%2Flake%2Fdb", None, "400 BadRequestException"),
        ("POST", f"{path}/properties", {"updates": {"location": "s3://other/db"}}, "400 Bad"),
        ("POST", "lake/namespaces", {"namespace": ["x"], "properties": {"location": "/"}}, "400"),
        ("POST", f"{DB}/tables/t/plan", {}, "406 UnsupportedOperationException"),
        ("GET", f"{DB}/tables?pageSize=0&pageToken=", None, "400 BadRequestException"),
    ]:
        assert rest.refusal(method, target, body).startswith(expected)
    rest("DELETE", path)
    assert rest.send("HEAD", path)[0] == 404

    for name in "abcde":
        rest.create(name)
    pages, token = [], ""
    while token is not None:
        page = rest("GET", f"{DB}/tables?pageSize=2&pageToken={token}")
        pages.append("".join(ids(page, "identifiers", "name")))
        token = page["next-page-token"]
    assert pages == ["ab", "cd", "e"]


def test_a_purge_is_refused_unless_the_metadata_allows_it(site, rest):
    home = rest.create("t", properties={"gc.enabled": "FALSE"})["location"]
    data = rest.put(f"{home}/data/rows.parquet", b"rows").path.removeprefix("s3://lake/")
    purge = f"{DB}/tables/t?purgeRequested=true"
    assert "gc.enabled=false" in rest.refusal("DELETE", purge)

    site.s3().delete_object(Bucket="lake", Key=rest.location("t").removeprefix("s3://lake/"))
    site.stop()
    site.start()
    assert "cannot be read" in rest.refusal("DELETE", purge)
    rest("DELETE", f"{DB}/tables/t")
    assert site.s3().get_object(Bucket="lake", Key=data)["Body"].read() == b"rows"


def test_files_go_where_the_properties_say_and_a_purge_finds_them(site, rest):
    properties = {
        "write.data.path": "s3://lake/rows/",
        "write.metadata.path": "s3://lake/notes",
        "write.metadata.compression-codec": "GZIP",
        "write.metadata.previous-versions-max": "1",
        "write.metadata.delete-after-commit.enabled": "true",
    }
    homes = {name: rest.create(name, properties=properties)["location"] for name in ("t", "other")}
    rest.put("s3://lake/rows/stranger", b"not a table's")
    rest.commit("other", *rest.snapshot_of(homes["other"], 1, [rest.put("s3://lake/rows/o", b"1")]))
    kept = set(keys(site)) - {rest.location("t").removeprefix("s3://lake/")}

    # The table moves twice, and leaves files in each place.
    rest.commit("t", *rest.snapshot_of(homes["t"], 1, [rest.put("s3://lake/rows/1", b"1")]))
    moved = rest("GET", DB)["properties"]["location"] + "/t"
    rest.commit("t", update("set-location", location=moved))
    new = rest("GET", DB)["properties"]["location"] + "/data"
    kept.add(rest.put(f"{new}/stranger", b"a dropped table's").path.removeprefix("s3://lake/"))
    rest.commit("t", update("set-properties", updates={"write.data.path": new}))
    table = rest.commit("t", *rest.snapshot_of(moved, 2, [rest.put(f"{new}/2", b"2")]))
    rest.put(f"{moved}/orphan", b"in a reserved directory")
    key = rest.location("t").removeprefix("s3://lake/")
    assert key.startswith("notes/00004-") and key.endswith(".gz.metadata.json")
    assert json.loads(gzip.decompress((site.mnt / "lake" / key).read_bytes())) == table
    assert len(set(keys(site, "notes/")) - kept) == 2
    for name, value, expected in [
        ("write.metadata.compression-codec", "zstd", "none or gzip"),
        ("write.metadata.path", "s3://other/notes", "outside the warehouse"),
    ]:
        body = {"requirements": [], "updates": [update("set-properties", updates={name: value})]}
        assert expected in rest.refusal("POST", f"{DB}/tables/t", body)
    site.restart()
    rest("DELETE", f"{DB}/tables/t?purgeRequested=true")
    assert set(keys(site)) == kept

    rest("POST", f"{DB}/properties", {"updates": {"location": "s3://lake/sales/"}})
    table = rest.create("placed")
    assert table["location"] == f"s3://lake/sales/{table['table-uuid']}"


def test_register_purge_and_warehouses(site, rest):
    keep_one = {"previous-versions-max": "1", "delete-after-commit.enabled": "true"}
    table = rest.create("t", properties={f"write.metadata.{k}": v for k, v in keep_one.items()})
    home = table["location"]
    for step in "123":
        table = rest.commit("t", update("set-properties", updates={"step": step}))
    assert len(keys(site, home)) == 2

    packed = rest.put(f"{home}/x.gz.metadata.json", gzip.compress(json.dumps(table).encode()))
    rest("POST", f"{DB}/register", {"name": "copy", "metadata-location": packed.path})
    assert rest("GET", f"{DB}/tables/copy")["metadata"] == table
    for location, expected in [
        (rest.put(f"{home}/cut.json", b'{"format-').path, "not valid JSON"),
        ("s3://other/x.json", "outside the warehouse"),
    ]:
        body = {"name": "bad", "metadata-location": location}
        assert expected in rest.refusal("POST", f"{DB}/register", body)
    assert "shares its location" in rest.refusal("DELETE", f"{DB}/tables/t?purgeRequested=True")
    rest("DELETE", f"{DB}/tables/copy")
    assert len(keys(site, home)) == 4

    on_mount = site.mnt / packed.path.removeprefix("s3://")
    assert json.loads(gzip.decompress(on_mount.read_bytes())) == table
    for change in (on_mount.unlink, on_mount.with_name("new").touch, lambda: on_mount.open("a")):
        with pytest.raises(OSError) as refused:
            change()
        assert refused.value.errno == errno.EROFS
    with pytest.raises(ClientError, match="stays on"):
        site.s3().put_bucket_versioning(
            Bucket="lake", VersioningConfiguration={"Status": "Suspended"}
        )
    rest("DELETE", f"{DB}/tables/t?purgeRequested=true")
    assert keys(site) == []

    delete = ("warehouse delete", "lake", "--yes")
    assert "still has namespaces" in tables(site, *delete, check=False).stderr
    rest("DELETE", DB)
    assert "--yes" in tables(site, *delete[:2], check=False).stderr
    tables(site, *delete)
    (site.bucket("old") / "file").write_text("mine")
    assert "upgrade-existing" in tables(site, "warehouse create", "old", check=False).stderr
    tables(site, "warehouse create", "old", "--upgrade-existing")
    assert tables(site, "warehouse list").stdout == "old\n"
    tables(site, "warehouse delete", "old")
    (site.mnt / "old/file").rename(site.mnt / "old/still")
    assert [path.name for path in site.mnt.iterdir()] == ["old"]


def test_policies_govern_tables_and_their_files(lab, site, rest):
    mine, other = (rest.create(name)["location"] for name in ("mine", "other"))
    verbs = ["GetTable", "UpdateTable", "GetTableData", "PutTableData"]
    statements = [
        {
            "Action": [f"s3tables:{verb}" for verb in verbs],
            "Resource": ["arn:aws:s3tables:::bucket/lake/table/*"],
            "Condition": {"StringEquals": {"s3tables:tableName": "mine"}},
        },
        {"Action": ["s3tables:ListTables"], "Resource": ["arn:aws:s3tables:::bucket/lake"]},
    ]
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow"} | s for s in statements]}
    (lab.directory / "policy.json").write_text(json.dumps(policy))
    lab.mc("admin", "policy", "create", "a", "analyst", lab.directory / "policy.json")
    lab.mc("admin", "user", "add", "a", "ann", "anns-secret")
    lab.mc("admin", "policy", "attach", "a", "analyst", "--user", "ann")

    ann = Rest(site, "ann", "anns-secret")
    assert len(ann("GET", f"{DB}/tables")["identifiers"]) == 2
    ann.commit("mine", *ann.snapshot_of(mine, 1, [ann.put(f"{mine}/data", b"rows")]))
    with pytest.raises(ClientError, match="AccessDenied"):
        ann.put(f"{other}/data", b"rows")
    takeover = {"requirements": [], "updates": [update("set-location", location=other)]}
    for method, path, body in [
        ("GET", f"{DB}/tables/other", None),
        ("GET", f"{DB}/tables/absent", None),
        ("DELETE", f"{DB}/tables/mine", None),
        ("POST", f"{DB}/tables/mine", takeover),
        ("POST", f"{DB}/tables", {"name": "new", "schema": SCHEMA}),
        ("GET", "warehouses", None),
    ]:
        assert ann.refusal(method, path, body).startswith("403 NotAuthorizedException"), path
    assert Rest(site, "ann", "wrong-secret").refusal("GET", f"{DB}/tables").startswith("403 Not")


def test_settings_are_checked_and_the_environment_beats_all_but_the_role(lab):
    site = lab.site("a", mount=False)
    site.env = {
        "XLFS_TABLES_REPLICA_CATALOG": "on",
        "MINIO_TABLES_REPLICA_CATALOG_CONSISTENCY": "strict",
    }
    site.start()
    configure(site, "replica_catalog_consistency=eventual", "replica_catalog_table_pause=0")
    for setting, allowed in [
        ("=maybe", "off or on"),
        ("_consistency=firm", "eventual or strict"),
        ("_scan_interval=999ms", "at least 1s"),
        ("_missing_file_retry=0", "at least 1s"),
        ("_workers=0", "at least 1"),
        ("_table_pause=-1ms", "at least 0s"),
        ("_transaction_timeout=soon", "at least 1s"),
    ]:
        refused = configure(site, "replica_catalog=on", f"replica_catalog{setting}", check=False)
        assert refused.returncode != 0 and allowed in refused.stderr
    assert "from 1s to 168h" in configure(site, "token_lifetime=169h", check=False).stderr
    assert (status(site)["status"], status(site)["consistency"]) == ("primary", "strict")
    configure(site, "replica_catalog=on")
    assert status(site)["status"] == "replica"
    assert status(site.restart())["status"] == "replica"

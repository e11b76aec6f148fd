"""Real Trino, configured as the manual shows, on a primary and its replica."""

import pytest

from harness import slow
from iceberg_clients import Rest, add_engineer, configure, examples, status, tables
from trino_server import Trino, TrinoError


@slow
@pytest.mark.time_limit(900)
def test_trino_writes_on_the_primary_and_after_a_failover_on_the_replica(lab):
    east, west = lab.site("east").start(), lab.site("west").start()
    configure(west, "replica_catalog=on", "replica_catalog_consistency=strict")
    east.add_peer(west)
    tables(east, "warehouse create", "lake")
    keys = add_engineer(east)
    east.sync(peers=True)
    trino = Trino(lab, {site.name: examples("properties", site, *keys)[0] for site in (east, west)})

    def rows_on(site):
        return trino(f"SELECT * FROM {site.name}.db.orders ORDER BY id")

    trino("CREATE SCHEMA east.db")
    trino("CREATE TABLE east.db.orders (id bigint, item varchar)")
    trino("INSERT INTO east.db.orders VALUES (1, 'tea'), (2, 'milk')")
    trino("INSERT INTO east.db.orders VALUES (3, 'rice')")
    trino(
        "MERGE INTO east.db.orders o USING (VALUES (2, 'cream'), (4, 'salt')) n (id, item) "
        "ON o.id = n.id WHEN MATCHED THEN UPDATE SET item = n.item "
        "WHEN NOT MATCHED THEN INSERT VALUES (n.id, n.item)"
    )
    trino("ALTER TABLE east.db.orders EXECUTE optimize")
    assert trino('SELECT count(*) FROM east.db."orders$files" WHERE content = 0') == [[1]]
    expected = [[1, "tea"], [2, "cream"], [3, "rice"], [4, "salt"]]
    assert rows_on(east) == expected

    Rest(west).wait_for(Rest(east), "orders")
    assert rows_on(west) == expected
    with pytest.raises(TrinoError, match="holds a replica"):
        trino("INSERT INTO west.db.orders VALUES (5, 'refused')")

    east.kill()
    assert "No commit" in tables(west, "failover").stdout
    trino("INSERT INTO west.db.orders VALUES (6, 'oil')")
    assert rows_on(west) == [*expected, [6, "oil"]]
    trino("CREATE TABLE west.db.copy AS SELECT * FROM west.db.orders")
    assert trino("SELECT count(*) FROM west.db.copy") == [[5]]
    for name in ("copy", "orders"):
        trino(f"DROP TABLE west.db.{name}")
    assert status(west)["tables"] == []
    assert "Versions" not in west.s3().list_object_versions(Bucket="lake")

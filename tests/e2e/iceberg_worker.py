"""Does with real PyIceberg what each line of its input asks. It runs under the tools' Python."""

import functools
import json
import sys

import pyarrow
import pyiceberg.catalog
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import DoubleType

SCHEMA = pyarrow.schema([("n", pyarrow.int64()), ("s", pyarrow.string())])


@functools.cache
def connect(code):
    names = {"pyiceberg": pyiceberg}
    exec(code, names)
    return names["catalog"]


def rows_for(table, numbers):
    rows = [{"n": n, "s": ["x y", "z/w"][n % 2]} for n in numbers]
    return pyarrow.Table.from_pylist(rows, schema=table.schema().as_arrow())


def create(catalog, name, properties):
    catalog.create_namespace_if_not_exists(name.rpartition(".")[0])
    return catalog.create_table(name, SCHEMA, properties=properties).metadata_location


def create_staged(catalog, name, numbers):
    with catalog.create_table_transaction(name, SCHEMA) as transaction:
        transaction.append(rows_for(transaction.table_metadata, numbers))


def append(catalog, name, numbers):
    table = catalog.load_table(name)
    table.append(rows_for(table, numbers))
    return table.metadata_location


def append_twice_from_one_load(catalog, name):
    for table in [catalog.load_table(name), catalog.load_table(name)]:
        table.append(rows_for(table, [99]))


def overwrite(catalog, name, numbers):
    table = catalog.load_table(name)
    table.overwrite(rows_for(table, numbers))


def upsert(catalog, name, numbers):
    table = catalog.load_table(name)
    table.upsert(rows_for(table, numbers), join_cols=["n"])


def evolve(catalog, name):
    table = catalog.load_table(name)
    table.update_schema().add_column("ratio", DoubleType()).commit()
    table.update_spec().add_identity("s").commit()
    table.update_sort_order().asc("n", IdentityTransform()).desc("s", BucketTransform(4)).commit()
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "evolved").commit()


def expire(catalog, name):
    table = catalog.load_table(name)
    heads = {ref.snapshot_id for ref in table.refs().values()}
    old = [one.snapshot_id for one in table.snapshots() if one.snapshot_id not in heads]
    table.maintenance.expire_snapshots().by_ids(old).commit()
    return len(table.snapshots())


def rows(catalog, name):
    return sorted(catalog.load_table(name).scan().to_arrow().to_pylist(), key=lambda row: row["n"])


def add_files(catalog, name, paths):
    catalog.load_table(name).add_files(paths)


def register(catalog, name, location):
    catalog.register_table(name, location)


def call(catalog, method, *arguments):
    result = getattr(catalog, method)(*arguments)
    return result if isinstance(result, list | bool) else None


for line in sys.stdin:
    code, function, arguments = json.loads(line)
    try:
        reply = {"value": globals()[function](connect(code), *arguments)}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(reply), flush=True)

"""Iceberg manifests and commits, with just the fields that a replica reads."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

SYNC = b"0123456789abcdef"
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": False}]}


@dataclass
class File:
    path: str
    size: int
    # 0 for data, 1 for position deletes, 2 for equality deletes.
    content: int = 0


def encode(value: int | str | bytes) -> bytes:
    if isinstance(value, str):
        return encode(value.encode())
    if isinstance(value, bytes):
        return encode(len(value)) + value
    encoded, rest = b"", value << 1
    while rest > 0x7F:
        encoded, rest = encoded + bytes([rest & 0x7F | 0x80]), rest >> 7
    return encoded + bytes([rest])


def record(name: str, fields: dict[int, Any]) -> dict[str, Any]:
    members = [{"name": f"f{id}", "field-id": id, "type": kind} for id, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def container(schema: dict[str, Any], rows: list[tuple[int | str, ...]]) -> bytes:
    header: list[int | str] = [2, "avro.schema", json.dumps(schema), "avro.codec", "deflate", 0]
    block = zlib.compress(b"".join(encode(value) for row in rows for value in row), wbits=-15)
    body = encode(len(rows)) + encode(block)
    return b"Obj\1" + b"".join(map(encode, header)) + SYNC + body + SYNC


def manifest(files: list[File]) -> bytes:
    schema = record(
        "entry", {0: "int", 2: record("file", {134: "int", 100: "string", 104: "long"})}
    )
    return container(schema, [(1, file.content, file.path, file.size) for file in files])


def manifest_list(manifests: list[File]) -> bytes:
    schema = record("manifest", {500: "string", 501: "long", 517: "int"})
    return container(schema, [(file.path, file.size, file.content) for file in manifests])


def snapshot_updates(number: int, list_path: str, **more: Any) -> list[dict[str, Any]]:
    """Makes the snapshot with this id and sequence number the head of main."""
    snapshot = {"snapshot-id": number, "sequence-number": number, "timestamp-ms": number}
    details = {"manifest-list": list_path, "summary": {"operation": "append"}}
    details |= {name.replace("_", "-"): value for name, value in more.items()}
    return [
        {"action": "add-snapshot", "snapshot": snapshot | details},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": number},
    ]

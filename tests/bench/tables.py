"""How soon a replica's catalog shows a commit, and what a cycle with nothing new costs."""

import argparse
import json
import os
import random
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from iceberg_files import SCHEMA, File, manifest, manifest_list, snapshot_updates
from places import PASSWORD, USER, Site, xlfs
from processes import run, seconds, tool, wait_until
from results import Figure

TABLES = "/_iceberg/v1/lake/namespaces/db/tables"
STATUS = "/minio/admin/v4/tables/replication-status"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tables", type=int, default=1000, help="in the warehouse")
    parser.add_argument("--commits", type=int, default=200, help="that are followed to the replica")


def call(site: Site, path: str, body: object = None, query: dict[str, str] | None = None) -> Any:
    method, text = ("GET", "") if body is None else ("POST", json.dumps(body))
    status, reply = site.s3.call(method, path, text.encode(), query)
    if status != 200:
        sys.exit(f"bench: {path} got status {status}: {reply.decode(errors='replace')}")
    return json.loads(reply)


class Table:
    def __init__(self, site: Site, name: str) -> None:
        self._site = site
        self._path = f"{TABLES}/{name}"
        self._location = call(site, TABLES, {"name": name, "schema": SCHEMA})["metadata"][
            "location"
        ]
        self._manifests: list[File] = []
        self._latest = ""

    def _write(self, name: str, body: bytes) -> File:
        path = f"{self._location}/{len(self._manifests)}-{name}"
        self._site.s3.send_all([self._site.s3.prepare("PUT", path.removeprefix("s3:/"), body)], 1)
        return File(path, len(body))

    def append(self) -> None:
        data = self._write("data.parquet", os.urandom(4096))
        self._manifests.append(self._write("manifest.avro", manifest([data])))
        listed = self._write("list.avro", manifest_list(self._manifests))
        commit = {
            "requirements": [],
            "updates": snapshot_updates(len(self._manifests), listed.path),
        }
        self._latest = call(self._site, self._path, commit)["metadata-location"]

    def is_shown_on(self, replica: Site) -> bool:
        status, reply = replica.s3.call("GET", self._path)
        return status == 200 and json.loads(reply)["metadata-location"] == self._latest

    def wait_for(self, replica: Site) -> None:
        wait_until(lambda: self.is_shown_on(replica), f"{self._path} on the replica")


def configure(site: Site, setting: str) -> None:
    os.environ["MC_HOST_replica"] = f"http://{USER}:{PASSWORD}@{site.address}"
    mc = [tool("mc"), "--config-dir", site.home / "mc"]
    run(*mc, "admin", "config", "set", "replica", "tables", setting)


def counter(replica: Site, name: str) -> int:
    return int(call(replica, STATUS, query={"limit": "1"})[name])


def wait_for_a_whole_cycle(replica: Site) -> None:
    before = counter(replica, "cycles")
    while counter(replica, "cycles") < before + 2:
        time.sleep(0.1)


def lag(tables: list[Table], replica: Site, commits: int, mode: str) -> list[Figure]:
    """From the reply to a commit until a load on the replica gives it."""
    lags = []
    for table in random.Random(0).choices(tables, k=commits):
        table.append()
        lags.append(1000 * seconds(table.wait_for, replica))
    name = f"commit visible on the replica, {len(tables)} tables, {mode}"
    return [
        Figure(f"{name}: p50", "ms", statistics.median(lags)),
        Figure(f"{name}: max", "ms", max(lags), limit=2000),
    ]


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    with Site(home / "a", options.drives) as primary, Site(home / "b", options.drives) as replica:
        configure(replica, "replica_catalog=on")
        xlfs("peer", "add", primary.root, "b", f"http://{replica.address}")
        xlfs("tables", "warehouse", "create", primary.root, "lake")
        call(primary, "/_iceberg/v1/lake/namespaces", {"namespace": ["db"]})
        tables = [Table(primary, f"t{number}") for number in range(options.tables)]
        for table in tables:
            table.append()
        for table in tables:
            table.wait_for(replica)
        figures = lag(tables, replica, options.commits, "eventual")

        configure(replica, "replica_catalog_consistency=strict")
        configure(replica, "replica_catalog_scan_interval=1s")
        wait_for_a_whole_cycle(replica)
        figures += lag(tables, replica, options.commits, "strict")
        opened = counter(replica, "manifestsOpened")
        if opened < options.tables:
            sys.exit(f"bench: the strict replica counted only {opened} manifests")
        wait_for_a_whole_cycle(replica)
        idle = counter(replica, "manifestsOpened") - opened
        return [
            *figures,
            Figure("manifests opened by a strict cycle with nothing new", "files", idle, limit=1),
            Figure(
                f"failover, {options.tables} tables",
                "s",
                seconds(xlfs, "tables", "failover", replica.root),
            ),
        ]

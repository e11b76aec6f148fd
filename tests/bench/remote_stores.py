"""Mounts of a MinIO cluster and of Ceph RGW, near and far, and several hosts on one store."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import mounts
from files import write_file
from mount_programs import Bucket, Rclone, Remote, S3fs
from places import Plain
from processes import run, start_quietly, tool
from relayed_pair import Link
from results import Contest, contending

SERVE_STORE = Path(__file__).resolve().parents[1] / "e2e/serve_store.py"
# By their names in the tests, with what rclone calls them.
STORES = {"MinioCluster": "Minio", "Ceph": "Ceph"}
HOSTS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", choices=STORES, action="append", help="by default both")
    add("--store-ms", type=int, action="append", help="its round trip; by default 0 and 20")


@contextlib.contextmanager
def serving(kind: str, home: Path) -> Iterator[Bucket]:
    """Gives a bucket that has no name yet."""
    with subprocess.Popen(
        [sys.executable, SERVE_STORE, kind],
        env=os.environ | {"XLFS_TEST_DIR": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout
        found = json.loads(process.stdout.readline() or sys.exit(f"bench: {kind} did not start"))
        port = int(found["urls"][0].rpartition(":")[2])
        user, password = found["keys"]
        try:
            yield Bucket("", port, found["pids"], user, password, STORES[kind])
        finally:
            process.communicate()


def beside_others(home: Path, options: argparse.Namespace) -> list[Contest]:
    jobs = mounts.Jobs(home / "source", options)
    contests = []

    def mount(kind: type[Remote | S3fs | Rclone], store: Bucket, place: Path, _: int) -> Plain:
        return kind(place, 0, replace(store, name=place.name.lower()).made())

    for kind in options.store or STORES:
        with serving(kind, home) as store:
            for delay_ms in options.store_ms or [0, 20]:
                with Link(delay_ms / 1000).to(store.port) as relay:
                    reached = replace(store, port=relay.port) if delay_ms else store
                    contenders: dict[str, mounts.Contender] = {
                        "remote": partial(mount, Remote, reached),
                        "s3fs": partial(mount, S3fs, reached),
                        "rclone": partial(mount, Rclone, reached),
                    }
                    rows = mounts.rows_of(jobs, options, not options.drop_caches)
                    results = mounts.compare(contenders, rows, home / f"{kind}{delay_ms}", options)
                contests += [
                    replace(it, name=f"{kind}, {delay_ms} ms: {it.name}") for it in results
                ]
    return contests


def several_hosts(home: Path, options: argparse.Namespace) -> list[Contest]:
    """Each host copies a directory of its own, and s5cmd then copies all of them."""
    files = 0
    for host in range(HOSTS):
        files += len(mounts.take_sample(options.tree, options.tree_files, home / f"small/{host}"))
        (home / "large").mkdir(exist_ok=True)
        write_file(Plain(home / f"large/{host}"), "file", options.large_mib)
    work = {"small": ("files/s", files), "large": ("MiB/s", HOSTS * options.large_mib)}

    contests = []
    for kind in options.store or STORES:
        with serving(kind, home) as store:
            for size, (unit, amount) in work.items():
                contests.append(Contest(f"{kind}: {HOSTS} hosts write {size} files", unit))
                for turn in range(options.rounds):
                    name = f"{kind.lower()}-{size}-{turn}"
                    for copy in (copy_on_mounts, copy_with_s5cmd):
                        bucket = replace(store, name=f"{name}-{copy.__name__[-5:]}").made()
                        copy(contests[-1], amount, home / size, bucket)
    return contests


def copy_on_mounts(contest: Contest, amount: float, source: Path, bucket: Bucket) -> None:
    with contextlib.ExitStack() as stack:
        places = [source.with_name(f"{bucket.name}-{host}") for host in range(HOSTS)]
        hosts = [stack.enter_context(Remote(place, 0, bucket)) for place in places]

        def copy(number: int) -> None:
            run("cp", "-r", source / str(number), hosts[number].root)
            hosts[number].store()

        with contending(contest, "remote", Plain(source.with_name(bucket.name))) as did:
            with ThreadPoolExecutor(HOSTS) as pool:
                list(pool.map(copy, range(HOSTS)))
            did(amount)


def copy_with_s5cmd(contest: Contest, amount: float, source: Path, bucket: Bucket) -> None:
    place = Plain(source.with_name(bucket.name))
    command: list[object] = [tool("s5cmd"), "--endpoint-url", bucket.url, "--log", "error"]
    command += ["cp", f"{source}/", f"s3://{bucket.name}/"]
    with contending(contest, "s5cmd", place) as did:
        if start_quietly(command, place.home, **bucket.aws_settings()).wait() != 0:
            sys.exit(f"bench: s5cmd failed: {(place.home / 's5cmd.log').read_text()[-1000:]}")
        did(amount)

"""A first backup, a backup after 1% changed, and a restore, beside restic and `rclone sync`.

Those two read a plain directory, which suits them best. Each has a new store with one drive.
"""

import argparse
import os
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from places import KIB, PASSWORD, Minio, Plain, Server, Site, xlfs
from processes import run, tool
from results import Contest, contending

FILES_A_DIRECTORY = 200
STORES: dict[str, Callable[[Path, int], Server]] = {"minio": Minio, "xlfs": Site}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backup-files", type=int, default=100_000, help="of up to 16 KiB each")
    add("--backup-store", choices=STORES, default="minio", help="what takes the backups")
    add("--backup-tool", choices=TOOLS, action="append", help="run only this one")


def write_files(root: Path, numbers: range, seed: int) -> None:
    noise = random.Random(seed)
    for number in numbers:
        directory = root / str(number // FILES_A_DIRECTORY)
        directory.mkdir(exist_ok=True)
        (directory / str(number)).write_bytes(noise.randbytes(noise.randrange(1, 16 * KIB)))


class Restic:
    def __init__(self, source: Plain, url: str) -> None:
        self.source = source
        self.url = url

    def restic(self, *arguments: object) -> None:
        cache = self.source.home.parent / "cache"
        run(tool("restic"), "--repo", f"s3:{self.url}", "--cache-dir", cache, *arguments)

    def prepare(self) -> None:
        self.restic("init")

    def back_up(self) -> None:
        self.restic("backup", self.source.root)

    def restore(self, directory: Path) -> Path:
        self.restic("restore", "latest", "--target", directory)
        return directory / self.source.root.relative_to("/")


class Rclone(Restic):
    def sync(self, source: object, target: object) -> None:
        endpoint = self.url.rsplit("/", 2)[0]
        run(
            *(tool("rclone"), "sync", source, target, "--config=", "--s3-env-auth"),
            *("--s3-provider=Minio", f"--s3-endpoint={endpoint}", "--s3-no-check-bucket"),
            *("--s3-no-head", "--transfers=16", "--checkers=16", "--fast-list"),
            # Otherwise it asks for the time of each object by itself.
            *("--update", "--use-server-modtime"),
        )

    def prepare(self) -> None:
        pass

    def back_up(self) -> None:
        self.sync(self.source.root, ":s3:vault/backup")

    def restore(self, directory: Path) -> Path:
        self.sync(":s3:vault/backup", directory)
        return directory


class Xlfs(Restic):
    def prepare(self) -> None:
        xlfs("backup", "add", self.source.root, "vault", self.url)

    def back_up(self) -> None:
        xlfs("snapshot", "create", self.source.root)
        xlfs("backup", "run", self.source.root, "vault")

    def restore(self, directory: Path) -> Path:
        xlfs("backup", "restore", self.url, directory)
        return directory / "bench"


TOOLS = {"xlfs": Xlfs, "restic": Restic, "rclone": Rclone}


def measure(home: Path, options: argparse.Namespace) -> list[Contest]:
    count = options.backup_files
    first, second, restore = contests = [
        Contest(f"{name}, of {count} files", "files/s")
        for name in ("first backup", "backup after 1% changed", "restore")
    ]
    os.environ["RESTIC_PASSWORD"] = PASSWORD
    for name in options.backup_tool or TOOLS:
        turn = home / name
        turn.mkdir()
        source = Site(turn / "source", options.drives) if name == "xlfs" else Plain(turn / "source")
        with source, STORES[options.backup_store](turn / "store", 1) as store:
            store.s3.call("PUT", "/vault")
            store.keep_versions("vault")
            program = TOOLS[name](source, f"http://{store.address}/vault/backup")
            program.prepare()
            for contest, numbers in ((first, range(count)), (second, range(0, count, 100))):
                write_files(source.root, numbers, len(numbers))
                source.make_cold()
                # The CPU and memory are the store's.
                with contending(contest, name, store) as did:
                    program.back_up()
                    did(count)
            store.drop_page_cache()
            with contending(restore, name, store) as did:
                restored = program.restore(turn / "restored")
                run("sync", "--file-system", restored)
                did(count)
            run("diff", "--recursive", "--brief", source.root, restored)
        shutil.rmtree(turn)
    return contests

"""A pool is added and the first is drained, under traffic and with kills at random."""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from places import BUILD, Server
from processes import run
from results import Figure
from traffic import under_load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--drain-s", type=float, default=120, help="of load around a drain")


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    chance, kills = random.Random(0), 0

    def ask(*arguments: object) -> str:
        """A kill may break off any command, so each is given until it works."""
        command = list(map(str, (BUILD / "xlfs", *arguments)))
        for _ in range(20):
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode == 0:
                return result.stdout
        sys.exit(f"bench: {arguments} failed: {result.stderr}")

    def states() -> list[str]:
        return [
            pool["state"] for pool in json.loads(ask("pool", "list", a.root, "--json"))["pools"]
        ]

    def kill_after(longest_s: float) -> None:
        nonlocal kills
        time.sleep(chance.uniform(longest_s / 2, longest_s))
        with contextlib.suppress(ProcessLookupError):
            os.kill(json.loads(ask("status", a.root, "--json"))["pid"], signal.SIGKILL)
            kills += 1

    with under_load(home, options.drives) as (a, _, writers):
        run("rsync", "-a", f"{options.tree}/", a.root / "tree")
        new = Server(home / "new", options.drives + 2)
        kill_after(options.drain_s / 4)
        ask("pool", "add", a.root, new.pattern)
        kill_after(options.drain_s / 4)
        start = time.perf_counter()
        ask("pool", "drain", a.root, a.pattern, "--yes")
        while states()[0] != "drained":
            kill_after(2)
            if states()[0] == "emptied":
                ask("pool", "drain", a.root, a.pattern, "--yes", "--wait")
        draining = time.perf_counter() - start
        for drive in a.drives:
            shutil.rmtree(drive)
        kill_after(options.drain_s / 4)
        a.pattern = new.pattern
        if run("rsync", "-acni", "--delete", f"{options.tree}/", a.root / "tree"):
            sys.exit("bench: the tree has changed in the drain")
    return [
        Figure("operations around the drain", "", sum(writer.steps for writer in writers)),
        Figure("kills around the drain", "", kills),
        Figure("the drain under load and kills", "s", draining),
    ]

"""Long traffic on two peers, with snapshots, backups and restarts, watched for leaks.

Both sites take snapshots and back them up. Only the first is restarted, since a restart would hide
a leak. At the end both sites, and what is restored from both backups, must be alike.
"""

import argparse
import os
import signal
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from places import BUILD, MIB, Site, xlfs
from processes import memory_bytes, run, succeeds, wait_until
from results import Figure
from traffic import under_load

SAMPLES = 120
# Between one round of snapshots, backups and a restart and the next.
ROUND_S = 60
KEPT_SNAPSHOTS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--soak-s", type=float, default=1200, help="how long the soak lasts")


def back_up(site: Site, number: int) -> None:
    xlfs("snapshot", "create", site.root, f"{site.home.name}-{number}")
    xlfs("backup", "run", site.root, "vault")
    if (old := number - KEPT_SNAPSHOTS) >= 0:
        xlfs("snapshot", "delete", site.root, f"{site.home.name}-{old}", "--yes")


def restart(site: Site, by_kill: bool) -> None:
    """The mount stays, and the traffic goes on."""
    if by_kill:
        os.kill(site.pid, signal.SIGKILL)
    else:
        xlfs("restart", site.root)
    wait_until(lambda: succeeds(BUILD / "xlfs", "sync", site.root), "a new serving process")
    old, site.pid = site.pid, site.status()["pid"]
    if site.pid == old:
        sys.exit("bench: the serving process was not replaced")


def growth(name: str, unit: str, samples: list[float]) -> list[Figure]:
    quarter = len(samples) // 4
    early = statistics.median(samples[quarter : 2 * quarter])
    late = statistics.median(samples[-quarter:])
    return [
        Figure(f"{name}, second quarter", unit, early),
        Figure(f"{name}, last quarter", unit, late, limit=1.1 * early),
    ]


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    rounds = min(max(int(options.soak_s // ROUND_S), 1), SAMPLES)

    def url_of(site: Site) -> str:
        return f"http://{vault.address}/bench/{site.home.name}"

    def sample(site: Site, which: str) -> None:
        samples[f"{which}: memory", "MiB"].append(memory_bytes(site.pid, "RssAnon") / MIB)
        samples[f"{which}: descriptors", ""].append(len(os.listdir(f"/proc/{site.pid}/fd")))

    def check_backup(site: Site) -> None:
        back_up(site, rounds)
        xlfs("backup", "verify", site.root, "vault")
        restored = home / f"restored-{site.home.name}"
        xlfs("backup", "restore", url_of(site), restored)
        run("diff", "-r", site.root, restored / "bench")

    with Site(home / "vault", 1) as vault:
        vault.keep_versions()
        with under_load(home, options.drives, check_backup) as (a, b, writers):
            for site in (a, b):
                xlfs("backup", "add", site.root, "vault", url_of(site))
            start, each = time.monotonic(), SAMPLES // rounds
            for number in range(rounds):
                for count in range(number * each + 1, (number + 1) * each + 1):
                    due = start + options.soak_s * count / (rounds * each)
                    time.sleep(max(due - time.monotonic(), 0))
                    sample(a, "the site that restarts")
                    sample(b, "the site that stays up")
                latest = (f"{name} {it[-1]:.0f}" for (name, _), it in samples.items())
                print("soak:", "; ".join(latest), file=sys.stderr)
                for site in (a, b):
                    back_up(site, number)
                restart(a, by_kill=number % 2 == 1)

    return [
        Figure("operations in the soak", "", sum(writer.steps for writer in writers)),
        Figure("snapshots and backups of each site, and restarts of one", "", rounds),
        *(figure for key, values in samples.items() for figure in growth(*key, values)),
    ]

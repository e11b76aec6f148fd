"""Whether `link` gets slower as a file gains names, as it does in `rsync --link-dest` backups."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from places import KIB, NOISE, Plain, Site
from processes import seconds
from results import Figure

# Each figure is the median of so many links, the last of which makes the name that it mentions.
SAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--names", type=int, default=1000, help="that one file gets in the end")


def link_times_ms(place: Plain, marks: list[int]) -> list[float]:
    """Each name is in a directory of its own. A timed link includes storing it."""

    def link(number: int) -> None:
        os.link(first, place.root / f"{number}/file")

    def link_and_store(number: int) -> None:
        link(number)
        place.store()

    for number in range(1, marks[-1] + 1):
        (place.root / str(number)).mkdir()
    first = place.root / "1/file"
    first.write_bytes(NOISE[: 4 * KIB])
    times, made = [], 1
    for mark in marks:
        timed = range(max(mark - SAMPLES, made) + 1, mark + 1)
        for number in range(made + 1, timed[0]):
            link(number)
        place.store()
        times.append(statistics.median(seconds(link_and_store, it) for it in timed) * 1000)
        made = mark
    place.remount()
    if first.stat().st_nlink != made:
        sys.exit(f"bench: {first} has another number of names than it was given")
    return times


def measure(home: Path, options: argparse.Namespace) -> list[Figure]:
    marks = sorted({max(options.names // share, 2) for share in (100, 10, 1)})
    with Site(home / "site", options.drives) as site:
        places = site, Plain(home / "plain")
        ours, plain = (link_times_ms(place, marks) for place in places)
        idle = [statistics.median(seconds(it.store) for _ in range(SAMPLES)) for it in places]
    return [
        *(
            Figure(f"link that makes name {mark}, until stored", "ms", *times)
            for mark, *times in zip(marks, ours, plain, strict=True)
        ),
        Figure("of which the command that waits for it", "ms", idle[0] * 1000, idle[1] * 1000),
    ]

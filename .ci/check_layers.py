#!/usr/bin/python3
"""Checks that each source file includes only from its own folder and from those below it.

Usage: .ci/check_layers.py FILE...

The order is that of the folders' table in xlfs-architecture(7), which lists them bottom first.
"""

import re
import sys
from pathlib import Path

PAGE = Path("man/xlfs-architecture.7.md")


def main() -> int:
    folders = re.findall(r"^\| `([a-z0-9/]+)/` \|", PAGE.read_text(), flags=re.MULTILINE)
    rank = {Path(folder): place for place, folder in enumerate(folders)}
    faults = [f"{PAGE} lists {folder}/, which is gone" for folder in rank if not folder.is_dir()]
    for file in map(Path, sys.argv[1:]):
        if file.parts[0] == "tests":
            continue
        if file.parent not in rank:
            faults.append(f"{file}: add its folder to the table in {PAGE}")
            continue
        for header in re.findall(r'^\s*#\s*include\s*"(.*)"', file.read_text(), flags=re.MULTILINE):
            if rank.get(Path(header).parent, len(rank)) > rank[file.parent]:
                faults.append(f"{file}: includes {header}, which is not below it")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

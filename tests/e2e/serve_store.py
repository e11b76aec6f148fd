"""Runs one of the tests' stores until standard input ends, for the benchmark or for trials by hand.

Usage: /usr/bin/python3 tests/e2e/serve_store.py Ceph|Garage|MinioCluster
It prints one line of JSON with the store's URLs, keys and processes.
"""

import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

from harness import Lab, stores

A_DAY_S = 86400

with Lab(A_DAY_S) as lab:
    store = getattr(stores, sys.argv[1])(lab).start()
    print(json.dumps({"urls": store.urls, "keys": store.keys, "pids": lab.pids()}), flush=True)
    sys.stdin.read()

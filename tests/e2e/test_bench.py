"""The benchmark at a small size. Only its figures that are not times are checked."""

import json
import os

import pytest

from harness import REPOSITORY, XLFS, mountpoints, run


@pytest.mark.time_limit(920)
def test_the_benchmark_runs_and_a_peer_is_sent_only_what_changed(lab):
    sizes = ["--large-mib=24", "--edited-mib=64", "--fsyncs=5", f"--tree={REPOSITORY}/engine"]
    sizes += ["--lag-samples=3", "--puts=40", "--backlog=40", "--stored=100", "--minio-wait-s=0"]
    sizes += ["--round-trip-ms=0", "--listed-keys=50", "--uploaders=2", "--upload-mib=1"]
    sizes += ["--tables=4", "--commits=3", "--rounds=1", "--tree-files=30", "--fsync-s=0.1"]
    sizes += ["--contender=xlfs", "--contender=disk", "--small-objects=40", "--large-objects=2"]
    sizes += ["--files=1000", "--entries=50", "--versions=40", "--soak-s=2"]
    sizes += ["--patched-mib=32", "--huge-mib=48", "--scattered-writes=200"]
    sizes += ["--pgbench-scale=1", "--pgbench-s=2", "--pgbench-run=async"]
    sizes += ["--backup-files=100", "--backup-tool=xlfs", "--backup-store=xlfs"]
    sizes += ["--rebuilt-files=50", "--rebuilt-mib=32", "--drain-s=2"]
    sizes += ["--workers=2", "--parallel-files=10", "--parallel-mib=2", "--names=10"]
    # These need programs that only the benchmark installs, or would slow the whole machine.
    sizes += ["--skip=slow-drives", "--skip=distance", "--no-drop-caches"]
    # Only the slow tests install Ceph.
    sizes += [] if os.environ.get("XLFS_TEST_SLOW") else ["--store=MinioCluster"]
    command = [REPOSITORY / "tests/bench/run", "--json", f"--directory={lab.directory}", *sizes]
    report = json.loads(run(*command, env={"XLFS_BUILD_DIR": XLFS.parent}, timeout=900).stdout)

    figures = {figure["name"]: figure["xlfs"] for figure in report["figures"]}
    assert 0 < figures["sent to the peer for 1 changed byte"] < 8
    assert figures["sent to the peer for a rename"] < 8
    costs = [it for it in report["figures"] if it["name"].endswith((": sent", ": kept"))]
    assert len(costs) == 9
    assert [it for it in costs if it["limit"] and not 0 < it["xlfs"] < it["limit"]] == []
    assert list(lab.directory.iterdir()) == []
    assert not [path for path in mountpoints() if path.is_relative_to(lab.directory)]

"""The routes that a load balancer asks."""

import shutil

from browsers import fetch
from harness import wait_until
from s3_wire import Wire


def probe(site, name):
    return fetch("GET", f"{site.url}/minio/health/{name}")


def test_the_health_probes_follow_the_quorum(lab):
    site = lab.site(mount=False).start()
    site.may_fail_last_flush = True

    def health():
        return [probe(site, name).status for name in ("live", "ready", "cluster/read", "cluster")]

    assert health() == [200] * 4
    assert probe(site, "cluster").headers["x-minio-write-quorum"] == "3"
    assert probe(site, "cluster?maintenance=true").status == 412
    s3 = Wire(site.port)
    s3("PUT", "/bkt")
    for drive, expected in zip(
        site.drives, [[200] * 4, [200, 200, 200, 503], [200, 503, 503, 503]], strict=False
    ):
        shutil.rmtree(drive)
        wait_until(lambda it=expected: s3("PUT", "/bkt/k") and health() == it, f"{expected}")

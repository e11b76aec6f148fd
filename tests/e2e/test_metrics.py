"""Prometheus metrics, the dashboard and the alert rules, with real Prometheus, mc and MinIO."""

import base64
import hmac
import json
import re
import time

import pytest
from botocore.exceptions import ClientError

from harness import REPOSITORY, ROOT_PASSWORD, ROOT_USER, run, tool, wait_until, write_synced
from iceberg_clients import Rest, configure
from iceberg_files import File
from identities import add_user, admin, alias_of, statement
from monitoring import (
    MONITORING,
    PAGES,
    V2,
    V3,
    Prometheus,
    Scraper,
    fetch,
    samples_in,
    scrape_job,
    token_in,
)
from vaults import Vault

FAST_SCAN = ["scanner_speed=fastest"]


@pytest.fixture
def scanned_pair(lab):
    a, b = (lab.site(name, options=[*FAST_SCAN, "scrub=2s"]).start() for name in "ab")
    configure(b, "replica_catalog=on")
    a.add_peer(b)
    return a, b


def check_with_promtool(text):
    """Dashboards ask for MinIO's `_ms` and `targetArn`, whose spelling promtool remarks on."""
    result = run(tool("promtool"), "check", "metrics", input=text, check=False)
    remarks = (result.stdout + result.stderr).splitlines()
    expected = r"minio_\w+_ms .* abbreviated units|minio_bucket_replication_\w+ .* 'camelCase'"
    assert [line for line in remarks if not re.fullmatch(expected, line)] == []
    assert result.returncode == (3 if "_latency_ms" in text or "targetArn" in text else 0)


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [q.replace("$instance", ".+").replace("$__rate_interval", "1m") for q in queries]


@pytest.mark.time_limit(240)
def test_prometheus_scrapes_two_sites_and_fires_the_rpo_alert(lab, scanned_pair):
    a, b = scanned_pair
    bucket = a.bucket()
    Rest(a).make_lake()
    jobs = [
        re.sub("job_name: .*", f"job_name: {site.name}-{page}", scrape_job(lab, site.name, page))
        for site in (a, b)
        for page in ("cluster", "bucket")
    ]
    rules = (MONITORING / "alerts.yml").read_text()
    assert rules.count("vector(300)") == 1
    prometheus = Prometheus(lab, jobs, rules.replace("vector(300)", "vector(3)"))

    s3, empty = a.s3(), set(dashboard_queries())
    assert len(empty) > 30

    def work_and_query():
        write_synced(bucket / "file", b"mount")
        s3.put_object(Bucket="bucket", Key="object", Body=b"s3")
        a.sync(peers=True)
        empty.difference_update([query for query in empty if prometheus(query)])
        return not empty

    try:
        wait_until(work_and_query, "data for every query", timeout=90)
    finally:
        assert not empty
    wait_until(lambda: [up for _, up in prometheus("up")] == [1] * 4, "all four scrapes")
    wait_until(lambda: not prometheus.firing(), "no alert")

    Vault(b).add(a)
    Vault.store(a, "scraped")
    served = set()

    for scraper in map(Scraper, (a, b)):
        for path in [V2 + page for page in PAGES] + [V3, V3 + "/bucket/replication/bucket"]:
            text = scraper.text(path)
            check_with_promtool(text)
            served |= set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert set(re.findall(r"\b(?:xlfs|minio)_\w+", rules)) <= served
    manual = (REPOSITORY / "man/xlfs-monitoring.7.md").read_text()
    own = {name.removeprefix("xlfs_") for name in served if name.startswith("xlfs_")}
    assert {name for name in own if f"`{name}`" not in manual} == set()

    b.stop()
    s3.put_object(Bucket="bucket", Key="at-risk", Body=b"12345")
    [alert] = wait_until(prometheus.firing, "the alert")
    assert (alert["alertname"], alert["peer"]) == ("XlfsRpoExceeded", "b")
    assert alert["instance"] == f"127.0.0.1:{a.port}"
    pending = 'minio_bucket_replication_pending_bytes{bucket="bucket",peer="b"}'
    wait_until(lambda: [value for _, value in prometheus(pending)] == [5], "the backlog")
    b.start()
    wait_until(lambda: not prometheus.firing(), "the alert to end")


# For each alert, series that hold a steady value at which it must fire, and one at which not.
ALERT_CASES = {
    "XlfsRpoExceeded": {"xlfs_replication_rpo_seconds": (301, 300)},
    "XlfsRpoUnknown": {
        "xlfs_replication_peer_online": (1, 1),
        "xlfs_replication_rpo_seconds": (None, 0),
    },
    "XlfsPeerOffline": {
        "xlfs_replication_peer_online": (0, 1),
        "xlfs_replication_rpo_seconds": (0, 0),
    },
    "XlfsReplicationFailing": {"xlfs_replication_mrf_keys": (1, 0)},
    "XlfsInboundOwed": {
        "xlfs_replication_inbound_owed_changes": (1, 1),
        "xlfs_replication_inbound_silence_seconds": (121, 1),
    },
    "XlfsBurst": {"xlfs_burst": (1, 0)},
    "XlfsSnapshotOverdue": {"xlfs_snapshot_overdue": (1, 0)},
    "XlfsBackupOverdue": {"xlfs_backup_overdue": (1, 0)},
    "XlfsConflicts": {"xlfs_conflicts": (1, 0)},
    "XlfsClockSkew": {"xlfs_replication_clock_skew_seconds": (-0.2, 0.05)},
    "XlfsTablesBehind": {"xlfs_tables_lag_seconds": (301, 2)},
    "XlfsSiteDown": {"up": (0, 0), "xlfs_site_info": (1, None)},
    "XlfsNotWritable": {"minio_cluster_health_status": (0, 1), "xlfs_site_info": (1, 1)},
    "XlfsDriveNotOnline": {"xlfs_drive_online": (0, 1)},
    "XlfsDriveFaults": {"xlfs_drive_faulty": (1, 0)},
    "XlfsScrubOverdue": {"xlfs_scrub_overdue": (1, 0)},
    "XlfsScrubMended": {"xlfs_scrub_healed_keys": (2, 2), "xlfs_scrub_age_seconds": (60, 90000)},
    "XlfsVersionsLost": {"xlfs_heal_lost_versions": (1, 0)},
    "XlfsSpaceLow": {
        "minio_cluster_capacity_usable_free_bytes": (9, 11),
        "minio_cluster_capacity_usable_total_bytes": (100, 100),
        "xlfs_site_info": (1, 1),
    },
    "XlfsSettleFailing": {"xlfs_settle_failing": (1, 0)},
}


def test_promtool_accepts_the_rules_and_each_alert_fires_only_for_its_cause(tmp_path):
    rules = MONITORING / "alerts.yml"
    run(tool("promtool"), "check", "rules", "--lint-fatal", rules)
    assert re.findall(r"alert: (\w+)", rules.read_text()) == list(ALERT_CASES)

    def case(alert, series):
        inputs = [
            {"series": f'{name}{{job="j",instance="{instance}"}}', "values": f"{value}+0x62"}
            for name, values in series.items()
            for instance, value in zip(("bad", "good"), values, strict=True)
            if value is not None
        ]
        firing = {
            "expr": 'sum by (alertname, instance) (ALERTS{alertstate="firing"})',
            "eval_time": "62m",
            "exp_samples": [{"labels": f'{{alertname="{alert}",instance="bad"}}', "value": 1}],
        }
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    cases = [case(*entry) for entry in ALERT_CASES.items()]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": cases}))
    run(tool("promtool"), "test", "rules", tmp_path / "cases.yml")


# MinIO leaves these out while they are 0, on a single host, or under site replication. What it has
# read from disks is 0 if the kernel's cache had it all, and what it wrote is 0 on tmpfs.
NOT_ALWAYS_IN_MINIO = re.compile(
    r"minio_bucket_replication_|.*(5xx_errors_total|offline_count|healing_drives_count)$"
    r"|.*delete_markers_count$|minio_(replication|notification)_|minio_system_process_io_"
    r"|minio_node_io_(read|write)_bytes$"
)


@pytest.mark.time_limit(240)
def test_names_and_labels_are_those_of_a_real_minio(lab):
    site, minio = lab.site("a", options=FAST_SCAN).start(), lab.minio()
    minio.env["MINIO_SCANNER_SPEED"] = "fastest"
    site.add_peer(minio.start())
    bucket = site.bucket()
    site.sync(peers=True)
    for server in (site, minio):
        server.s3().put_object(Bucket="bucket", Key=server.name, Body=b"data")
        server.s3().get_object(Bucket="bucket", Key=server.name)["Body"].read()
        with pytest.raises(ClientError):
            server.s3().get_object(Bucket="bucket", Key="absent")
    ours, theirs = Scraper(site), Scraper(minio)
    wait_until(lambda: ours("minio_cluster_usage_object_total"), "a scan")
    # MinIO would go on serving its first answer for a minute.
    wait_until(lambda: admin(lab, "info", "minio")[0]["info"]["objects"]["count"], "MinIO's scan")

    def shapes(scraper, path):
        return {(name, *sorted(labels)) for name, labels, _ in samples_in(scraper.text(path))}

    # MinIO serves most of its resource page only after its first minute.
    for path in (V2 + "cluster", V2 + "node", V2 + "bucket", V3, V3 + "/bucket/api/bucket"):
        extra = {
            shape
            for shape in shapes(ours, path)
            if shape[0].startswith("minio_") and not NOT_ALWAYS_IN_MINIO.match(shape[0])
        }
        assert len(extra) > 2

        def is_matched(extra=extra, path=path):
            extra -= shapes(theirs, path)
            return not extra

        try:
            wait_until(is_matched, f"MinIO's {path}", timeout=90, interval=0.5)
        finally:
            assert not extra

    # MinIO refuses a key of over 1,024 bytes.
    deep = bucket.joinpath(*["d" * 200] * 5)
    deep.mkdir(parents=True)
    write_synced(deep / ("f" * 100), b"123")
    failed = "minio_bucket_replication_failed_count"
    wait_until(lambda: ours(failed, "bucket", bucket="bucket") == 1, "the failure")
    assert ours("xlfs_replication_mrf_keys", peer="minio") == 1
    report = json.loads(site.xlfs("report", site.mnt, "--json").stdout)
    assert (report["peers"][0]["software"], report["peers"][0]["failed"]["keys"]) == ("MinIO", 1)


def jwt(secret=ROOT_PASSWORD, **changes):
    def encode(raw):
        return base64.urlsafe_b64encode(raw).rstrip(b"=")

    claims = {"iss": "prometheus", "sub": ROOT_USER, "exp": int(time.time()) + 3600} | changes
    signed = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": "HS512"}, claims))
    return (signed + b"." + encode(hmac.digest(secret.encode(), signed, "sha512"))).decode()


def test_a_scrape_needs_a_valid_token_of_an_account_that_may_scrape(lab, site):
    url = site.url + V2 + "cluster"
    assert fetch(url, jwt())[0] == 200
    for token, reason in (
        (None, "mc admin prometheus generate"),
        ("cut-off", "not a JWT"),
        (jwt(secret="the-old-password"), "not signed"),
        (jwt(sub="nobody"), "not signed"),
        (jwt(exp=1), "expired"),
        (jwt(iss="another"), "not issued for Prometheus"),
    ):
        status, body = fetch(url, token)
        assert (status, reason in body) == (403, True), body
    assert fetch(site.url + "/", jwt())[0] == 400

    add_user(lab, site, "scraper", statement("Allow", "admin:Prometheus"))
    add_user(lab, site, "other")
    scraper, other = (
        token_in(scrape_job(lab, "me", env=alias_of(site, user))) for user in ("scraper", "other")
    )
    assert (fetch(url, scraper)[0], fetch(url, other)[0]) == (200, 403)
    admin(lab, "user", "disable", "a", "scraper")
    assert fetch(url, scraper)[0] == 403

    assert "minio_cluster_drive_total" in lab.mc("admin", "prometheus", "metrics", "a").stdout
    for kind in ("api", "system", "debug", "cluster", "ilm", "audit", "logger", "replication"):
        job = scrape_job(lab, "a", kind, "--api-version", "v3")
        assert fetch(site.url + re.search(r"metrics_path: (\S+)", job)[1], token_in(job))[0] == 200
    for path in (V2 + "other", V3 + "/clus", V3 + "x", V3 + "/bucket"):
        assert fetch(site.url + path, jwt())[0] == 404

    site.env["MINIO_PROMETHEUS_AUTH_TYPE"] = "public"
    site.restart()
    assert fetch(url)[0] == 200


def test_the_values_are_those_of_what_was_done(scanned_pair):
    a, b = scanned_pair
    at_a, s3 = Scraper(a), a.s3()
    for name in ("one", "two"):
        a.bucket(name)
    a.sync(peers=True)
    b.stop()
    wait_until(lambda: at_a("xlfs_replication_peer_online") == 0, "the outage")
    before = at_a("xlfs_replication_lag_seconds_count")
    for body in (b"1" * 100, b"2" * 20):
        s3.put_object(Bucket="one", Key="k", Body=body)
    write_synced(a.mnt / "two/f", b"3" * 7)
    a.sync()
    written = time.monotonic()
    for bucket in ("one", "absent"):
        with pytest.raises(ClientError):
            s3.get_object(Bucket=bucket, Key="absent")

    assert at_a("minio_bucket_replication_pending_count", "bucket", bucket="one") == 2
    assert at_a("minio_bucket_replication_pending_bytes", "bucket", bucket="one") == 120
    assert at_a("minio_bucket_replication_pending_bytes", "bucket", bucket="two") == 7
    assert at_a("xlfs_replication_owed_bytes") == at_a("xlfs_written_bytes_total") == 127
    assert at_a("minio_s3_requests_total", api="putobject") == 2
    assert at_a("minio_s3_requests_4xx_errors_total", api="getobject") == 2
    assert at_a("minio_s3_traffic_received_bytes") == 120
    assert at_a("minio_bucket_requests_total", "bucket", bucket="absent") is None
    assert at_a("xlfs_fuse_request_seconds_count", operation="fsync") == 1
    wait_until(lambda: at_a("xlfs_bucket_noncurrent_bytes", bucket="one") == 100, "a scan")

    owed = at_a("xlfs_replication_owed_changes")
    waited = time.monotonic() - written
    b.start()
    a.sync(peers=True)
    assert at_a("minio_bucket_replication_pending_count", "bucket") == 0
    assert 3 <= at_a("xlfs_replication_lag_seconds_count") - before <= owed
    # The mean takes in the two late versions, and may take in what arrived before them.
    least_ms = 1000 * waited * 2 / (2 + before)
    assert at_a("minio_bucket_replication_latency_ms", "bucket", bucket="one") >= least_ms
    assert Scraper(b)("minio_cluster_replication_received_bytes") == 127

    s3.put_object(Bucket="two", Key="large", Body=b"4" * 1_000_000)
    a.sync(peers=True)
    [shard] = a.drives[0].glob("two/large/*/part.1")
    with open(shard, "r+b") as file:
        file.write(b"rot")
    a.xlfs("heal", a.mnt, "--deep")
    assert at_a("xlfs_heal_healed_keys_total", by="command") == 1
    assert at_a("xlfs_heal_checked_keys_total", by="scanner") > 0


def test_a_survivor_counts_what_it_is_owed(scanned_pair):
    a, b = scanned_pair
    a.bucket()
    a.sync(peers=True)
    a.xlfs("peer", "set", a.mnt, "b", "--bandwidth", "1KiB")
    a.s3().put_object(Bucket="bucket", Key="slow", Body=b"x" * 3_000_000)
    at_b = Scraper(b)
    wait_until(lambda: at_b("xlfs_replication_inbound_owed_bytes") == 3_000_000, "the name")
    a.kill()
    b.restart()
    assert at_b("xlfs_replication_inbound_owed_changes", peer="a") == 1
    assert "a owes up to 1 change" in b.xlfs("status", b.mnt).stdout


def test_a_table_that_waits_for_a_file_shows_as_lag(lab):
    east, west = lab.site("east").start(), lab.site("west").start()
    configure(west, "replica_catalog=on", "replica_catalog_consistency=strict")
    east.add_peer(west)
    primary, at_west = Rest(east).make_lake(), Scraper(west)
    home = primary.create("t")["location"]
    late = File(f"{home}/data", 4)
    primary.commit("t", *primary.snapshot_of(home, 1, [late]))
    east.sync(peers=True)
    wait_until(lambda: at_west("xlfs_tables_versions_behind", warehouse="lake") == 1, "the commit")
    assert at_west("xlfs_tables_lag_seconds") > 0
    primary.put(late.path, b"rows")
    wait_until(lambda: at_west("xlfs_tables_lag_seconds") == 0, "the file")

"""Scraping metrics as Prometheus does, and running a real Prometheus."""

import json
import re
import urllib.error
import urllib.parse
import urllib.request

from harness import REPOSITORY, free_port, tool, wait_until

MONITORING = REPOSITORY / "packaging/monitoring"
V2, V3 = "/minio/v2/metrics/", "/minio/metrics/v3"
PAGES = ("cluster", "node", "bucket", "resource")

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, token=None):
    """The status and the body."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with _DIRECT.open(urllib.request.Request(url, headers=headers), timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def scrape_job(lab, alias, *arguments, **options):
    """What `mc admin prometheus generate` prints, less its first line."""
    config = lab.mc("admin", "prometheus", "generate", alias, *arguments, **options).stdout
    return config.removeprefix("scrape_configs:\n")


def token_in(job):
    return re.search(r"bearer_token: (\S+)", job)[1]


def samples_in(text):
    """Each one's name, labels and value."""
    for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", text, re.MULTILINE):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
        yield name, {label: re.sub(r"\\(.)", r"\1", text) for label, text in pairs}, float(value)


class Scraper:
    def __init__(self, server):
        self.server = server
        self.token = token_in(scrape_job(server.lab, server.name))

    def text(self, path):
        status, body = fetch(self.server.url + path, self.token)
        assert status == 200, body
        return body

    def __call__(self, name, page="cluster", **labels):
        """The sum of the series that have these labels, or None if there is none."""
        values = [
            value
            for its_name, its_labels, value in samples_in(self.text(V2 + page))
            if its_name == name and labels.items() <= its_labels.items()
        ]
        return sum(values) if values else None


class Prometheus:
    """It scrapes and evaluates every second."""

    def __init__(self, lab, jobs, rules):
        directory = lab.directory / "prometheus"
        directory.mkdir()
        (directory / "rules.yml").write_text(rules)
        (directory / "config.yml").write_text(
            "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
            "rule_files: [rules.yml]\n"
            "scrape_configs:\n" + "".join(jobs)
        )
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        lab.spawn(
            tool("prometheus"),
            f"--config.file={directory}/config.yml",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={address}",
            log=directory / "prometheus.log",
        )
        wait_until(self._is_ready, "Prometheus", timeout=90)

    def _is_ready(self):
        try:
            return fetch(f"{self.url}/-/ready")[0] == 200
        except OSError:
            return False

    def __call__(self, query):
        """The labels and value of each series, less those that are not a number."""
        status, body = fetch(f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        assert status == 200, f"{query}: {body}"
        results = json.loads(body)["data"]["result"]
        return [(r["metric"], float(r["value"][1])) for r in results if r["value"][1] != "NaN"]

    def firing(self):
        return [labels for labels, _ in self('ALERTS{alertstate="firing"}')]

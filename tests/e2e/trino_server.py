"""A real Trino server, with only its Iceberg connector."""

import json
import urllib.request

from harness import free_port, unavailable, wait_until
from harness.commands import TOOLS

HOME = TOOLS.parent / "opt/trino-server"
# The tests are short, so the optimizing compiler would only compete for the cores.
JVM_OPTIONS = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class TrinoError(Exception):
    pass


class Trino:
    def __init__(self, lab, catalogs):
        """`catalogs` maps each name to the text of its properties file."""
        if not HOME.exists():
            unavailable("Trino is not installed; run packaging/install-dependencies slow")
        directory = lab.directory / "trino"
        for folder in ("etc/catalog", "plugin"):
            (directory / folder).mkdir(parents=True)
        (directory / "plugin/iceberg").symlink_to(HOME / "plugin/iceberg")
        for name, text in catalogs.items():
            (directory / f"etc/catalog/{name}.properties").write_text(text)
        port = free_port()
        self._url = f"http://127.0.0.1:{port}"
        (directory / "etc/config.properties").write_text(
            "coordinator=true\nnode.environment=test\n"
            "node.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
            f"http-server.http.port={port}\ndiscovery.uri={self._url}\n"
        )
        self._process = lab.spawn(
            *(TOOLS / "java", *JVM_OPTIONS, "-cp", HOME / "lib/*"),
            *("-Dconfig=etc/config.properties", "io.trino.server.TrinoServer"),
            log=directory / "trino.log",
            cwd=directory,
        )
        wait_until(self._is_ready, "Trino to start", timeout=300, interval=0.5)

    def _is_ready(self):
        assert self._process.poll() is None, "Trino died"
        try:
            return not self._fetch(f"{self._url}/v1/info")["starting"] and self(
                "SELECT 1 FROM system.runtime.nodes WHERE state = 'active'"
            )
        except (OSError, TrinoError):
            return False

    @staticmethod
    def _fetch(url, body=None):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, body, {"X-Trino-User": "test"})) as reply:
            return json.load(reply)

    def __call__(self, sql):
        """Runs a statement, and gives its rows."""
        page = self._fetch(f"{self._url}/v1/statement", sql.encode())
        rows = page.get("data", [])
        while "nextUri" in page:
            page = self._fetch(page["nextUri"])
            rows += page.get("data", [])
        if "error" in page:
            messages, failure = [], page["error"]["failureInfo"]
            while failure:
                messages.append(failure.get("message", failure["type"]))
                failure = failure.get("cause")
            raise TrinoError(": ".join(messages))
        return rows

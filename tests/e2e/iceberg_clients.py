"""Clients of a site's Iceberg catalog, for the warehouse "lake": raw HTTP, and real PyIceberg."""

import contextlib
import http.client
import json
import re
import subprocess
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import REPOSITORY, ROOT_PASSWORD, ROOT_USER, tool, wait_until
from harness.commands import environment
from iceberg_files import SCHEMA, File, manifest, manifest_list, snapshot_updates
from identities import SECRET, add_user

DB = "lake/namespaces/db"


def view_version(sql, dialect="spark"):
    return {
        "version-id": 1,
        "timestamp-ms": 1,
        "schema-id": 0,
        "summary": {},
        "default-namespace": ["db"],
        "representations": [{"type": "sql", "sql": sql, "dialect": dialect}],
    }


def examples(language, site, access_key=ROOT_USER, secret_key=ROOT_PASSWORD):
    """The manual's blocks in that language, for this site and access key."""
    manual = (REPOSITORY / "man/xlfs-tables.7.md").read_text()
    manual = manual.replace("http://east:9000", site.url)
    manual = manual.replace("ACCESS_KEY", access_key).replace("SECRET_KEY", secret_key)
    return re.findall(f"```{language}\n(.*?)```", manual, re.DOTALL)


def add_engineer(site):
    """Makes a user who has the manual's policy for the warehouse, and gives its keys."""
    add_user(site.lab, site, "engineer", *json.loads(examples("json", site)[0])["Statement"])
    return "engineer", SECRET


def configure(site, *settings, **options):
    return site.lab.mc("admin", "config", "set", site.name, "tables", *settings, **options)


def tables(site, *words, **options):
    """Runs `xlfs tables VERB SITE ...`. The verb may be two words."""
    return site.xlfs("tables", *words[0].split(), site.address, *words[1:], **options)


def status(site):
    return json.loads(tables(site, "status", "--json").stdout)


class Rest:
    def __init__(self, site, access_key=ROOT_USER, secret_key=ROOT_PASSWORD):
        self.site = site
        self._signer = SigV4Auth(Credentials(access_key, secret_key), "s3tables", "us-east-1")
        self._s3 = site.s3(access_key, secret_key)

    def authorize(self, request):
        self._signer.add_auth(request)

    def send(self, method, path, body=None, headers=None):
        """Gives the status and the JSON of the reply."""
        path = f"/_iceberg/v1/{path}"
        data = (
            body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        )
        request = AWSRequest(method, self.site.url + path, data=data, headers=headers)
        self.authorize(request)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.site.port)) as link:
            link.request(method, path, data, dict(request.headers))
            reply = link.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    def __call__(self, method, path, body=None):
        code, reply = self.send(method, path, body)
        assert code == (200 if reply else 204), reply
        return reply

    def refusal(self, method, path, body=None):
        """Gives "STATUS Type: message"."""
        code, reply = self.send(method, path, body)
        assert code >= 400 and reply["error"]["code"] == code, reply
        return f"{code} {reply['error']['type']}: {reply['error']['message']}"

    def make_lake(self):
        self("POST", "warehouses", {"name": "lake"})
        self("POST", "lake/namespaces", {"namespace": ["db"]})
        return self

    def create(self, name, **more):
        return self("POST", f"{DB}/tables", {"name": name, "schema": SCHEMA} | more)["metadata"]

    def commit(self, name, *updates, requirements=()):
        body = {"requirements": requirements, "updates": updates}
        return self("POST", f"{DB}/tables/{name}", body)["metadata"]

    def location(self, name, kind="tables"):
        """Of its metadata file, or None."""
        return self.send("GET", f"{DB}/{kind}/{name}")[1].get("metadata-location")

    def wait_for(self, primary, name, kind="tables"):
        latest = primary.location(name, kind)
        wait_until(lambda: self.location(name, kind) == latest, f"{name} on {self.site.name}")

    def put(self, path, body, content=0):
        self._s3.put_object(Bucket="lake", Key=path.removeprefix("s3://lake/"), Body=body)
        return File(path, len(body), content)

    def snapshot_of(self, home, number, files, **more):
        """Writes a manifest for each file and their list, and gives the updates."""
        manifests = [
            self.put(f"{home}/m{number}-{index}.avro", manifest([file]), min(file.content, 1))
            for index, file in enumerate(files)
        ]
        listed = self.put(f"{home}/list{number}.avro", manifest_list(manifests))
        return snapshot_updates(number, listed.path, **more)


class Bearer(Rest):
    """Sends an OAuth2 token to the catalog in place of a signature."""

    def __init__(self, site, token):
        super().__init__(site)
        self.token = token

    def authorize(self, request):
        request.headers["Authorization"] = f"Bearer {self.token}"


class IcebergError(Exception):
    pass


class PyIceberg:
    """One process for many calls, since it is slow to start. See iceberg_worker.py."""

    def __init__(self):
        self._process = subprocess.Popen(
            [tool("python3"), "-I", Path(__file__).with_name("iceberg_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(),
        )

    def __call__(self, site, function, *arguments, credential=None):
        """Connects as the manual shows: with an OAuth2 credential, or else signing as root."""
        with_oauth, with_sigv4 = examples("python", site, *credential or ())
        request = json.dumps([with_oauth if credential else with_sigv4, function, arguments])
        print(request, file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise IcebergError(reply["error"])
        return reply["value"]

    def numbers(self, site, name, **options):
        return [row["n"] for row in self(site, "rows", name, **options)]

    def close(self):
        self._process.kill()
        self._process.communicate()

"""Mounts of a remote store, and a proxy that plays other stores."""

import http.client
import re
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ROOT_PASSWORD, ROOT_USER, Site, free_port
from harness.commands import PATIENCE

KEYS = {"AWS_ACCESS_KEY_ID": ROOT_USER, "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD}
BUCKET = "bkt"


class RemoteMount(Site):
    """One host's `xlfs mount URL`, in the foreground. It keeps its state across restarts."""

    def __init__(self, lab, urls, name="host", options=(f"bucket={BUCKET}",), keys=None):
        super().__init__(lab, name, drives=1, options=options, listen=False)
        self.pattern = ",".join(urls)
        self.state = self.directory / "state"
        self.options.append(f"outage_wait={15 * PATIENCE}s")
        self.options.append(f"state_dir={self.state}")
        self.env = dict(zip(KEYS, keys or KEYS.values(), strict=True)) | {"HOME": self.directory}
        # First, so that it is stopped while its store is still there.
        lab._servers.insert(0, self)

    def traffic(self):
        return self.status()["remote"]

    def requests(self):
        return self.traffic()["requests"]

    def serve_metrics(self):
        """From the next start."""
        self.metrics_port = free_port()
        self.options.append(f"metrics_listen=127.0.0.1:{self.metrics_port}")
        return self

    def metrics_text(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=30) as reply:
            return reply.read().decode()

    def metric(self, name):
        return float(re.search(rf"^xlfs_{name} (\S+)$", self.metrics_text(), re.MULTILINE)[1])


def keys_in(server):
    """Those of the bucket, less the mount's own."""
    listed = server.s3().list_objects_v2(Bucket=BUCKET).get("Contents", [])
    return {one["Key"] for one in listed if not one["Key"].startswith(".xlfs.sys/root")}


def content_of(server, key):
    return server.s3().get_object(Bucket=BUCKET, Key=key)["Body"].read()


def error_reply(status, code, message=""):
    """For Proxy.answers."""
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, {"x-amz-request-id": "1"}, body.encode()


class Proxy:
    """Passes requests to `server` under a signature of its own, so that it may change them."""

    def __init__(self, server):
        self.server = server
        # The method and target of each request so far.
        self.requests = []
        # Plays a store with no metadata in its listings and no conditional writes.
        self.is_plain = False
        # Called with the method and target. True drops the reply, after the server has acted.
        self.loses_reply = lambda *_: False
        # Called likewise. True answers with `refusal` without asking the server.
        self.refuses = lambda *_: False
        self.refusal = 503
        # Called with those and the headers, before the server is asked. True drops the request.
        self.intercepts = lambda *_: False
        # Called with those and the body. It may give a status, headers and a body to answer with.
        self.answers = lambda *_: None
        # Called with the method, the target and the server's reply in that form. Gives the reply.
        self.edits = lambda _, __, reply: reply
        # Makes a mount speak plain S3 to an xlfs site, as it does in a group with MinIO sites.
        self.hides_site_calls = False
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                proxy._serve(self)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

        self._listener = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()

    def count(self, method, pattern=""):
        return sum(one == method and bool(re.search(pattern, to)) for one, to in self.requests)

    def _serve(self, call):
        body = call.rfile.read(int(call.headers.get("Content-Length", 0)))
        self.requests.append((call.command, call.path))
        if self.intercepts(call.command, call.path, call.headers):
            call.close_connection = True
            return
        if self.refuses(call.command, call.path):
            reply = self.refusal, {}, b""
        elif self.hides_site_calls and call.path.startswith("/minio/xlfs/"):
            reply = error_reply(501, "NotImplemented")
        else:
            reply = self.answers(call.command, call.path, call.headers, body)
        reply = reply or self.edits(call.command, call.path, self._ask_server(call, body))
        status, headers, content = reply
        if self.loses_reply(call.command, call.path):
            call.close_connection = True
            return
        call.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            call.send_header(name, value)
        call.end_headers()
        call.wfile.write(b"" if call.command == "HEAD" else content)

    def _ask_server(self, call, body):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        dropped = {"authorization", "host", "x-amz-date", "x-amz-content-sha256", "content-length"}
        dropped |= {"x-amz-security-token", "proxy-connection"}
        # A client of a proxy gives the whole URL.
        target = re.sub("^http://[^/]*", "", call.path)
        if self.is_plain:
            target = target.replace("&metadata=true", "")
            if call.command != "GET":
                dropped |= {"if-match", "if-none-match"}
        headers = {name: it for name, it in call.headers.items() if name.lower() not in dropped}
        request = AWSRequest(call.command, self.server.url + target, headers, body)
        S3SigV4Auth(Credentials(ROOT_USER, ROOT_PASSWORD), "s3", "us-east-1").add_auth(request)
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port)
        try:
            connection.request(call.command, target, body, dict(request.headers))
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        framing = ("transfer-encoding", "connection", "content-length")
        headers = {name: it for name, it in reply.getheaders() if name.lower() not in framing}
        if call.command == "HEAD":
            headers["Content-Length"] = reply.getheader("Content-Length", "0")
        return reply.status, headers, content

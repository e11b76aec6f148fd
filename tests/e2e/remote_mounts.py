"""Mounts of a remote store, a MinIO cluster to mount, and a proxy that plays other stores."""

import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ROOT_PASSWORD, ROOT_USER, Site, wait_until
from harness.commands import PATIENCE

KEYS = {"AWS_ACCESS_KEY_ID": ROOT_USER, "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD}
BUCKET = "bkt"


class RemoteMount(Site):
    """One host's `xlfs mount URL`, in the foreground. It keeps its state across restarts."""

    def __init__(self, lab, urls, name="host", options=(f"bucket={BUCKET}",)):
        super().__init__(lab, name, drives=1, options=options, listen=False)
        self.pattern = ",".join(urls)
        self.state = self.directory / "state"
        self.options.append(f"outage_wait={15 * PATIENCE}s")
        self.options.append(f"state_dir={self.state}")
        self.env = KEYS | {"HOME": self.directory}
        # First, so that it is stopped while its store is still there.
        lab._servers.insert(0, self)

    def traffic(self):
        return self.status()["remote"]

    def requests(self):
        return self.traffic()["requests"]


class MinioCluster:
    """Four MinIO processes with one drive each, as one store."""

    def __init__(self, lab):
        self.nodes = [lab.minio(f"node{number}", drives=1) for number in range(4)]
        self.urls = [node.url for node in self.nodes]

    def start(self):
        members = [f"{node.url}{node.drives[0]}" for node in self.nodes]
        for node in self.nodes:
            # In a container, MinIO must be told which of the members it is.
            node.env["_MINIO_SERVER_LOCAL"] = f"127.0.0.1:{node.port}"
            node.launch(*members)
        for node in self.nodes:
            node.wait_until_ready()
        # A node calls itself ready before it has saved its first settings, which takes a quorum.
        for node in self.nodes:
            wait_until(lambda node=node: self._serves(node), node.name, timeout=60)
        return self

    @staticmethod
    def _serves(node):
        from botocore.exceptions import ClientError

        try:
            return node.s3().list_buckets()
        except ClientError:
            return False

    def kill(self, url):
        process = self.nodes[self.urls.index(url)].process
        process.kill()
        process.wait()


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
            status, headers, content = self.refusal, [("Content-Length", "0")], b""
        else:
            status, headers, content = self._ask_server(call, body)
        if self.loses_reply(call.command, call.path):
            call.close_connection = True
            return
        call.send_response_only(status)
        for name, value in headers:
            call.send_header(name, value)
        call.end_headers()
        call.wfile.write(content)

    def _ask_server(self, call, body):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        dropped = {"authorization", "host", "x-amz-date", "x-amz-content-sha256", "content-length"}
        target = call.path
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
        headers = [field for field in reply.getheaders() if field[0].lower() not in framing]
        size = reply.getheader("Content-Length", "0") if call.command == "HEAD" else len(content)
        return reply.status, [*headers, ("Content-Length", size)], content

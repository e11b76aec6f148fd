"""An S3 client for a loopback port that costs little CPU, so that the server is what is timed."""

import hashlib
import hmac
import http.client
import re
import selectors
import socket
import sys
import time
from collections.abc import Iterable
from urllib.parse import quote


class Client:
    def __init__(self, port: int, user: str, password: str) -> None:
        self._port = port
        self._user = user
        self._password = password

    def prepare(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        query: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
    ) -> bytes:
        """A whole request, which stays valid for 15 minutes. The body is not signed."""
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{moment[:8]}/us-east-1/s3/aws4_request"
        fields = {"host": f"127.0.0.1:{self._port}", "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
        fields = dict(sorted((fields | {"x-amz-date": moment} | (headers or {})).items()))
        pairs = sorted((query or {}).items())
        parameters = "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        lines = [f"{name}:{value}" for name, value in fields.items()]
        names = ";".join(fields)
        canonical = [method, quote(path), parameters, *lines, "", names, "UNSIGNED-PAYLOAD"]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{self._password}".encode()
        for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{digest}"]:
            key = hmac.digest(key, step.encode(), "sha256")
        lines.append(
            f"authorization:AWS4-HMAC-SHA256 Credential={self._user}/{scope}, "
            f"SignedHeaders={names}, Signature={key.hex()}"
        )
        target = quote(path) + (f"?{parameters}" if parameters else "")
        head = [f"{method} {target} HTTP/1.1", *lines, f"content-length:{len(body)}", "", ""]
        return "\r\n".join(head).encode() + body

    def head_of_put(self, path: str, size: int) -> bytes:
        """For a body that is too large to copy, and is sent after this."""
        return self.prepare("PUT", path).replace(b"length:0", b"length:%d" % size)

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self._port), timeout=300)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def call(
        self, method: str, path: str, body: bytes = b"", query: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        with self.connect() as connection:
            connection.sendall(self.prepare(method, path, body, query))
            reply = http.client.HTTPResponse(connection, method=method)
            reply.begin()
            return reply.status, reply.read()

    @staticmethod
    def status_of(connection: socket.socket, has_body: bool = False) -> int:
        """Reads a reply. Its body, if it has one, is dropped."""

        def receive() -> bytes:
            return connection.recv(1 << 18) or sys.exit("bench: the server hung up")

        reply = b""
        while b"\r\n\r\n" not in reply:
            reply += receive()
        head, _, body = reply.partition(b"\r\n\r\n")
        length = has_body and re.search(rb"(?i)content-length: *(\d+)", head)
        missing = int(length[1]) - len(body) if length else 0
        while missing > 0:
            missing -= len(receive())
        return int(head[9:12])

    def send_all(self, requests: Iterable[bytes], clients: int) -> None:
        """Keeps that many small requests in flight. Each must succeed, and none be a HEAD."""
        waiting = iter(requests)
        with selectors.DefaultSelector() as selector:

            def go_on(connection: socket.socket) -> None:
                if request := next(waiting, None):
                    connection.sendall(request)
                else:
                    selector.unregister(connection)
                    connection.close()

            for connection in [self.connect() for _ in range(clients)]:
                selector.register(connection, selectors.EVENT_READ, connection)
                go_on(connection)
            while selector.get_map():
                for ready, _ in selector.select():
                    if (status := self.status_of(ready.data, has_body=True)) > 299:
                        sys.exit(f"bench: a request got status {status}")
                    go_on(ready.data)

"""Signed S3 requests with exactly the bytes that a test chooses."""

import base64
import hashlib
import hmac
import http.client
import time
import zlib
from dataclasses import dataclass
from urllib.parse import quote
from xml.etree import ElementTree

from harness import ROOT_PASSWORD, ROOT_USER

MIB = 1 << 20
MASTER_KEY = "test:" + base64.b64encode(bytes(range(32))).decode()


def b64(raw):
    return base64.b64encode(raw).decode()


def crc32(data):
    return b64(zlib.crc32(data).to_bytes(4, "big"))


def sha256(data):
    return b64(hashlib.sha256(data).digest())


def element(name, *content):
    return f"<{name}>{''.join(map(str, content))}</{name}>"


def tagging(**tags):
    pairs = (element("Tag", element("Key", k), element("Value", v)) for k, v in tags.items())
    return element("Tagging", element("TagSet", *pairs))


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @classmethod
    def read_from(cls, connection):
        reply = connection.getresponse()
        return cls(reply.status, {k.lower(): v for k, v in reply.getheaders()}, reply.read())

    @property
    def xml(self):
        root = ElementTree.fromstring(self.body)
        for node in root.iter():
            node.tag = node.tag.rpartition("}")[2]
        return root

    @property
    def code(self):
        """The error's code, or None."""
        if self.status < 400:
            return None
        return self.xml.findtext("Code") if self.body else self.headers.get("x-minio-error-code")


class Wire:
    def __init__(self, port, access_key=ROOT_USER, secret_key=ROOT_PASSWORD, is_secure=False):
        self.port = port
        self.kind = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
        self.access_key = access_key
        self.secret_key = secret_key

    def sign(self, method, path, query, headers):
        """The target and all the headers of a request whose body is not signed."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        fields = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": stamp}
        fields |= {"host": f"127.0.0.1:{self.port}"}
        fields |= {name.lower(): str(value) for name, value in headers.items()}
        names = sorted(fields)
        pairs = sorted((quote(name, ""), quote(str(value), "")) for name, value in query.items())
        encoded = "&".join(f"{name}={value}" for name, value in pairs)
        lines = [method, quote(path), encoded]
        lines += [f"{name}:{' '.join(fields[name].split())}" for name in names]
        lines += ["", ";".join(names), fields["x-amz-content-sha256"]]
        scope = f"{stamp[:8]}/us-east-1/s3/aws4_request"
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        key = f"AWS4{self.secret_key}".encode()
        for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"]:
            key = hmac.digest(key, step.encode(), "sha256")
        fields["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
        )
        return quote(path) + (f"?{encoded}" if encoded else ""), fields

    def head_bytes(self, method, path, headers):
        """A signed request up to its body, for a test that works the socket itself."""
        target, fields = self.sign(method, path, {}, headers)
        lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        return "\r\n".join(lines).encode()

    def __call__(self, method, path, query=None, headers=None, body=b""):
        """`query` is a dict, or the name of a sub-resource."""
        query = {query: ""} if isinstance(query, str) else query or {}
        headers = headers or {}
        if isinstance(body, str):
            body = body.encode()
            headers = {"content-md5": b64(hashlib.md5(body).digest())} | headers
        target, fields = self.sign(method, path, query, headers)
        connection = self.kind("127.0.0.1", self.port, timeout=100)
        try:
            connection.request(method, target, body, fields)
            return Reply.read_from(connection)
        finally:
            connection.close()


class Upload:
    """A multipart upload, which this begins."""

    def __init__(self, s3, path, headers=None):
        self.s3 = s3
        self.path = path
        self.begun = s3("POST", path, "uploads", headers)
        assert self.begun.status == 200, self.begun.body
        self.query = {"uploadId": self.begun.xml.findtext("UploadId")}
        self.listed = {}

    def send(self, number, data, headers=None):
        reply = self.s3("PUT", self.path, self.query | {"partNumber": number}, headers, data)
        assert reply.status == 200, reply.body
        self.listed[number] = element(
            "Part",
            element("PartNumber", number),
            element("ETag", reply.headers["etag"]),
            element("ChecksumCRC32", reply.headers.get("x-amz-checksum-crc32", "")),
        )

    def complete(self, headers=None):
        body = element("CompleteMultipartUpload", *self.listed.values())
        return self.s3("POST", self.path, self.query, headers, body)

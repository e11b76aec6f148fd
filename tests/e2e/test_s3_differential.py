"""The same seeded requests to xlfs and to real MinIO must get the same replies.

What is left out of the comparison, or never asked, is under DIFFERENCES in xlfs-s3(7).
XLFS_S3_STORIES sets how many runs of requests there are.
"""

import hashlib
import os
import random
from collections import Counter
from urllib.parse import quote
from xml.sax.saxutils import escape

import pytest

from s3_wire import MIB, Wire, b64, crc32, element, sha256, tagging

SEEDS = range(int(os.environ.get("XLFS_S3_STORIES", "3")))
STEPS = 500
KEYS = ["a", "a b", "a+b", "d/e", "d/f/g", "d/f/h%", "d-x", "ü/<&>", "z=1?"]
# Few, so that conditions match often. The last may be any part of an upload.
BODIES = [b"", b"x", b"hello world", bytes(range(256)) * 1200, b"p" * 5 * MIB]
ETAGS = [f'"{hashlib.md5(body).hexdigest()}"' for body in BODIES]
PAST, FUTURE = "Sat, 01 Jan 2000 00:00:00 GMT", "Sun, 01 Jan 2090 00:00:00 GMT"

HEADERS = {
    *("etag", "content-range", "cache-control", "content-disposition"),
    *("x-amz-delete-marker", "x-amz-tagging-count", "x-amz-mp-parts-count"),
    *("x-amz-checksum-crc32", "x-amz-checksum-sha256"),
    *("x-amz-object-lock-mode", "x-amz-object-lock-retain-until-date"),
    *("x-amz-object-lock-legal-hold", "x-amz-meta-colour", "x-amz-checksum-algorithm"),
}
# Times, owners, prose and opaque tokens, and what a client does not need to go on.
UNCOMPARED = {
    *("LastModified", "Initiated", "Owner", "Initiator", "Message", "Location", "ChecksumType"),
    *("ContinuationToken", "NextContinuationToken", "NextMarker", "NextKeyMarker"),
    *("NextVersionIdMarker", "NextPartNumberMarker", "Marker", "KeyMarker", "VersionIdMarker"),
    *("MaxParts", "IsTruncated"),
}
# xlfs gives S3's code where MinIO has one of its own.
MINIO_CODES = {"XAmzContentChecksumMismatch": "BadDigest"}
VERSION_ID = ["x-amz-version-id"]


class Side:
    """One server. Its version and upload ids are known by the order in which they appeared."""

    def __init__(self, server):
        self.wire = Wire(server.port)
        self.ids = []

    def token(self, identifier):
        if identifier == "null":
            return identifier
        if identifier not in self.ids:
            self.ids.append(identifier)
        return f"<{self.ids.index(identifier)}>"

    def fill(self, value):
        if isinstance(value, dict):
            return {name: self.fill(it) for name, it in value.items()}
        if isinstance(value, str):
            for number, identifier in enumerate(self.ids):
                value = value.replace(f"<{number}>", identifier)
        return value

    def outline(self, node):
        if node.tag in ("VersionId", "DeleteMarkerVersionId", "UploadId") and node.text:
            return self.token(node.text)
        # MinIO leaves a size of zero out.
        if (node.tag, node.text) == ("ObjectSize", "0"):
            return ""
        if len(node) == 0:
            return node.text or ""
        fields = {}
        for child in node:
            if child.tag not in UNCOMPARED and (value := self.outline(child)):
                fields.setdefault(child.tag, []).append(value)
        # MinIO lists one part for an object that was uploaded whole.
        if "ObjectParts" in fields and "-" not in fields["ETag"][0]:
            del fields["ObjectParts"]
        if node.tag == "DeleteMarker":
            return {name: it for name, it in fields.items() if name not in ("Size", "StorageClass")}
        if node.tag == "Deleted" and "VersionId" in fields:
            return {name: it for name, it in fields.items() if not name.startswith("DeleteMarker")}
        return fields

    def ask(self, method, path, query, headers, body):
        reply = self.wire(method, path, self.fill(query), self.fill(headers), self.fill(body))
        seen = {"status": reply.status, "code": MINIO_CODES.get(reply.code, reply.code)}
        if method == "HEAD":
            seen["code"] = None
        if reply.status >= 300:
            return seen, reply
        seen |= {name: reply.headers[name] for name in HEADERS & reply.headers.keys()}
        if (version := reply.headers.get("x-amz-version-id", "null")) != "null":
            seen["x-amz-version-id"] = self.token(version)
        if method in ("GET", "HEAD") and "etag" in seen:
            seen |= {name: reply.headers[name] for name in ("content-length", "content-type")}
        is_xml = reply.body.startswith(b"<")
        seen["body"] = (self.outline(reply.xml) or "") if is_xml else crc32(reply.body)
        return seen, reply


class Story:
    """Makes up requests, sends each to both sides, and remembers what the replies named."""

    def __init__(self, sides, seed, bucket):
        self.sides = sides
        self.random = random.Random(f"{seed} {bucket}")
        self.bucket = f"{bucket}-{seed}"
        self.kind = bucket
        self.versions = {key: [] for key in KEYS}
        self.uploads = {}
        self.outcomes = Counter()
        self.differences = []

    def send(self, method, key="", query=None, headers=None, body=b"", ignore=()):
        query = {query: ""} if isinstance(query, str) else query or {}
        request = (method, f"/{self.bucket}/{key}", query, headers or {}, body)
        (ours, _), (theirs, _) = (side.ask(*request) for side in self.sides)
        self.compare(request[:4], ours, theirs, ignore)
        self.outcomes[theirs["code"] or theirs["status"]] += 1
        version = theirs.get("x-amz-version-id")
        if key and version and version not in self.versions[key]:
            self.versions[key].append(version)
        return theirs

    def compare(self, request, ours, theirs, ignore=()):
        names = [n for n in ours | theirs if n not in ignore and ours.get(n) != theirs.get(n)]
        if names:
            shown = [{name: seen.get(name) for name in names} for seen in (ours, theirs)]
            self.differences.append(f"{request}\n  xlfs  {shown[0]}\n  MinIO {shown[1]}")

    def some(self, chance, **choices):
        """Each with that chance. An underscore stands for a dash."""
        return {
            name.replace("_", "-"): self.random.choice(values)
            for name, values in choices.items()
            if self.random.random() < chance
        }

    def version(self, key):
        return self.some(0.4, versionId=self.versions[key]) if self.versions[key] else {}

    def description(self):
        headers = self.some(
            0.3,
            content_type=["text/plain", "a/b"],
            cache_control=["no-cache"],
            content_disposition=["inline"],
            x_amz_meta_colour=["red", "dark  blue"],
            x_amz_tagging=["a=1", "b=x%20y&a=", "a=1", "k=v", "a=1&a=2"],
            x_amz_storage_class=["STANDARD"],
        )
        if self.random.random() < (0.3 if self.kind == "locked" else 0.03):
            headers["x-amz-object-lock-mode"] = self.random.choice(["GOVERNANCE", "COMPLIANCE"])
            headers["x-amz-object-lock-retain-until-date"] = "2080-01-01T00:00:00Z"
        return headers

    def put(self, key):
        body = self.random.choice(BODIES[:-1])
        stated = body if self.random.random() < 0.9 else b"other"
        digests = [
            {},
            {"content-md5": b64(hashlib.md5(stated).digest())},
            {"x-amz-checksum-crc32": crc32(stated)},
            {"x-amz-checksum-sha256": sha256(stated)},
        ]
        headers = self.description() | self.random.choice(digests)
        self.send("PUT", key, {}, headers, body)

    def put_if(self, key):
        exists = self.send("HEAD", key)["status"] == 200
        conditions = [{"if-none-match": "*"}]
        conditions += [{"if-match": etag} for etag in ETAGS[:3] if exists]
        self.send("PUT", key, {}, self.random.choice(conditions), BODIES[2])

    def get(self, key):
        ranges = ["bytes=0-0", "bytes=2-", "bytes=-3", "bytes=5-99999999", "bytes=99999999-", "x"]
        options = [
            {},
            {"x-amz-checksum-mode": "ENABLED"},
            {"range": self.random.choice(ranges)},
            {self.random.choice(["if-match", "if-none-match"]): self.random.choice(ETAGS)},
            {"if-modified-since": self.random.choice([PAST, FUTURE])},
            {"if-unmodified-since": self.random.choice([PAST, FUTURE])},
        ]
        query = self.version(key) | self.some(0.1, response_content_type=["x/y"])
        method, headers = self.random.choice(["GET", "HEAD"]), self.random.choice(options)
        is_suffix = headers == {"range": "bytes=-3"}
        if not is_suffix or self.send("HEAD", key, query).get("content-length") != "0":
            self.send(method, key, query, headers)

    def attributes(self, key):
        wanted = {"x-amz-object-attributes": "ETag,Checksum,ObjectParts,StorageClass,ObjectSize"}
        self.send("GET", key, {"attributes": ""} | self.version(key), wanted)

    def copy(self, key):
        source = self.random.choice([other for other in KEYS if other != key])
        name = quote(f"{self.bucket}/{source}")
        version = self.version(source)
        original = self.send("HEAD", source, version, {"x-amz-checksum-mode": "ENABLED"})
        if "-" in original.get("etag", ""):
            return
        name += "".join(f"?versionId={it}" for it in version.values())
        headers = self.description() | {"x-amz-copy-source": name}
        headers |= self.some(
            0.4, x_amz_metadata_directive=["COPY", "REPLACE"], x_amz_tagging_directive=["REPLACE"]
        )
        headers |= self.some(0.15, x_amz_copy_source_if_match=ETAGS)
        checksums = ("body", "x-amz-checksum-crc32", "x-amz-checksum-sha256")
        if original.keys() & checksums[1:]:
            headers.pop("x-amz-metadata-directive", None)
        self.send("PUT", key, {}, headers, ignore=checksums)

    def delete(self, key):
        bypass = self.some(0.3, x_amz_bypass_governance_retention=["true"])
        if version := self.version(key):
            self.send("DELETE", key, version, bypass, ignore=VERSION_ID)
        elif not self.is_hidden(key):
            self.send("DELETE", key)

    def is_hidden(self, key):
        """MinIO puts no second delete marker on top of one."""
        return "x-amz-delete-marker" in self.sides[1].wire("HEAD", f"/{self.bucket}/{key}").headers

    def delete_many(self, _):
        entries = []
        for key in self.random.sample(KEYS, 2):
            version = [element("VersionId", it) for it in self.version(key).values()]
            if version or not self.is_hidden(key):
                entries.append(element("Object", element("Key", escape(key)), *version))
        if entries:
            self.send("POST", "", "delete", {}, element("Delete", *entries))

    def tags(self, key):
        method = self.random.choice(["GET", "GET", "PUT", "DELETE"])
        tags = self.random.choice([{"a": "1"}, {"x y": "", "b": "2"}, {"bad!": "1"}])
        body = tagging(**tags) if method == "PUT" else b""
        self.send(method, key, {"tagging": ""} | self.version(key), {}, body, VERSION_ID)

    def lock(self, key):
        until = element("RetainUntilDate", "2085-01-01T00:00:00Z")
        name, body = self.random.choice(
            [
                ("legal-hold", element("LegalHold", element("Status", "ON"))),
                ("legal-hold", element("LegalHold", element("Status", "OFF"))),
                ("retention", element("Retention", element("Mode", "GOVERNANCE"), until)),
                ("legal-hold", b""),
                ("retention", b""),
            ]
        )
        query = {name: ""} | self.version(key)
        self.send("PUT" if body else "GET", key, query, {}, body, VERSION_ID)

    def listing(self, _):
        """xlfs's pages together must make MinIO's single one, whose own paging can loop."""
        kind, markers = self.random.choice(
            [
                ({}, {"marker": "NextMarker"}),
                ({"list-type": 2}, {"continuation-token": "NextContinuationToken"}),
                (
                    {"versions": ""},
                    {"key-marker": "NextKeyMarker", "version-id-marker": "NextVersionIdMarker"},
                ),
            ]
        )
        query = kind | self.some(0.4, prefix=["a", "d/", "d/f", "none"], delimiter=["/", "-"])
        if "list-type" in kind:
            query |= self.some(0.2, start_after=["a b", "d/e", "zz"])
        listings = []
        for side, size in zip(self.sides, [self.random.choice([1, 3, 1000]), 1000], strict=True):
            pages, onward = {}, {}
            for _ in range(STEPS):
                page = query | onward | {"max-keys": size}
                seen, reply = side.ask("GET", f"/{self.bucket}", page, {}, b"")
                for name in ("Contents", "Version", "DeleteMarker", "CommonPrefixes"):
                    pages.setdefault(name, []).extend(seen["body"].get(name, []))
                if reply.xml.findtext("IsTruncated") != "true":
                    break
                onward = {name: reply.xml.findtext(it) or "" for name, it in markers.items()}
            listings.append(pages)
        if "versions" not in kind and self.kind != "plain":
            # MinIO also lists a directory that holds only deleted keys.
            ours, theirs = (pages["CommonPrefixes"] for pages in listings)
            theirs[:] = [it for it in theirs if it in ours or self.has_keys(it["Prefix"][0])]
        self.compare(query, *listings)

    def has_keys(self, prefix):
        page = self.sides[1].wire("GET", f"/{self.bucket}", {"prefix": prefix})
        return page.xml.find("Contents") is not None

    def begin_upload(self, key):
        scheme = self.random.choice([{}, {}, {"x-amz-checksum-algorithm": "CRC32"}])
        if scheme:
            scheme |= self.some(0.5, x_amz_checksum_type=["FULL_OBJECT"])
        seen = self.send("POST", key, "uploads", self.description() | scheme)
        if seen["status"] == 200:
            self.uploads[seen["body"]["UploadId"][0]] = (key, scheme, {})

    def continue_upload(self, _):
        if not self.uploads:
            return
        upload = self.random.choice(list(self.uploads))
        key, scheme, parts = self.uploads[upload]
        query = {"uploadId": upload}
        step = self.random.choice(["part"] * 5 + ["list", "complete", "complete", "abort"])
        if step == "part" or not parts:
            number = self.random.choice([1, 2, 2, 7])
            parts[number] = BODIES[-1] if number == 1 else self.random.choice(BODIES[1:3])
            headers = {"x-amz-checksum-crc32": crc32(parts[number])} if scheme else {}
            self.send("PUT", key, query | {"partNumber": number}, headers, parts[number])
        elif step == "list":
            self.send("GET", key, query)
        elif step == "abort":
            self.send("DELETE", key, query)
            self.send("GET", key, query)
            del self.uploads[upload]
        elif self.complete(key, query, scheme, parts):
            del self.uploads[upload]

    def complete(self, key, query, scheme, parts):
        numbers = sorted(parts, reverse=self.random.random() < 0.1)
        listed = [
            element(
                "Part",
                element("PartNumber", number),
                element("ETag", ETAGS[BODIES.index(parts[number])]),
                element("ChecksumCRC32", crc32(parts[number])) if scheme else "",
            )
            for number in numbers
        ]
        headers = {}
        if "x-amz-checksum-type" in scheme:
            whole = b"".join(parts[number] for number in numbers)
            headers = {"x-amz-checksum-type": "FULL_OBJECT", "x-amz-checksum-crc32": crc32(whole)}
        body = element("CompleteMultipartUpload", *listed)
        if self.send("POST", key, query, headers, body)["status"] != 200:
            return False
        self.send("GET", key, {"partNumber": 1}, {"x-amz-checksum-mode": "ENABLED"})
        return True

    def tell(self):
        lock = {"x-amz-bucket-object-lock-enabled": "true"} if self.kind == "locked" else {}
        for method in ("HEAD", "GET", "DELETE", "PUT", "PUT", "HEAD"):
            self.send(method, "", {}, lock if method == "PUT" else {})
        if self.kind == "versioned":
            self.put("a")
            enabled = element("VersioningConfiguration", element("Status", "Enabled"))
            self.send("PUT", "", "versioning", {}, enabled)
        for setting in ("versioning", "location", "acl", "cors", "website", "replication"):
            self.send("GET", "", setting)
        steps = [self.put] * 4 + [self.get, self.continue_upload] * 5 + [self.listing] * 3
        steps += [self.copy, self.delete, self.tags, self.lock] * 2
        steps += [self.put_if, self.attributes, self.delete_many, self.begin_upload]
        for _ in range(STEPS):
            self.random.choice(steps)(self.random.choice(KEYS))
            if len(self.differences) >= 10:
                return
        self.put_if("a")
        self.send("DELETE")


@pytest.mark.time_limit(300)
def test_xlfs_answers_as_minio_does(lab):
    sides = [Side(lab.site(mount=False).start()), Side(lab.minio().start())]
    outcomes, differences = Counter(), []
    for seed in SEEDS:
        story = Story(sides, seed, ["plain", "versioned", "locked"][seed % 3])
        story.tell()
        differences += story.differences
        outcomes += story.outcomes
        for side in sides:
            side.ids.clear()
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
    assert outcomes.keys() >= {
        *(200, 204, 206, 304, "NoSuchKey", "NoSuchVersion", "NoSuchUpload", "BadDigest"),
        *("PreconditionFailed", "InvalidRange", "InvalidTag", "InvalidRequest", "EntityTooSmall"),
    }

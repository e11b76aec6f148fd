"""Prefixes that a versioned bucket keeps no versions of."""

import json
from datetime import UTC, datetime

import pytest

from .clients import keys_in, new_bucket, read


def test_excluded_prefixes_keep_no_versions(server):
    s3, where = new_bucket(server, versioned=True)
    target = f"{server.name}/{where['Bucket']}"
    s3.put_object(**where, Key="tmp/old", Body=b"before")
    server.lab.mc("version", "enable", target, "--excluded-prefixes", "tmp/,*/_temporary")
    shown = json.loads(server.lab.mc("version", "info", target, "--json").stdout)["versioning"]
    assert shown["ExcludedPrefixes"] == ["tmp/", "*/_temporary"]
    for key in ("kept", "tmp/old", "tmp/new", "a/b/_temporary/0", "tmp/gone"):
        for body in (b"1", b"2"):
            put = s3.put_object(**where, Key=key, Body=body)
            assert ("VersionId" in put) == (key == "kept")
    s3.delete_object(**where, Key="tmp/gone")
    listing = s3.list_object_versions(**where)
    assert "DeleteMarkers" not in listing
    assert [(one["Key"], one["VersionId"] == "null") for one in listing["Versions"]] == [
        ("a/b/_temporary/0", True),
        ("kept", False),
        ("kept", False),
        ("tmp/new", True),
        ("tmp/old", True),
        ("tmp/old", False),
    ]


def test_the_past_of_an_excluded_key_is_an_error_and_never_another_state(site):
    s3, where = new_bucket(site, versioned=True)
    name = where["Bucket"]
    first = s3.put_object(**where, Key="tmp/old", Body=b"before")["VersionId"]
    site.lab.mc("version", "enable", f"a/{name}", "--excluded-prefixes", "tmp/")
    paths = ("kept", "tmp/old", "tmp/replaced", "tmp/gone")
    for path in paths:
        (site.mnt / name / path).write_text("then")
    site.sync()
    then = site.mnt / ".at" / datetime.now(UTC).isoformat().replace("+00:00", "Z") / name
    for path in paths[:-1]:
        (site.mnt / name / path).write_text("now")
    (site.mnt / name / "tmp/gone").unlink()
    site.sync()
    assert len(site.versions(site.mnt / name / "tmp/replaced")) == 1
    assert (then / "kept").read_text() == "then"
    for path in paths[1:]:
        with pytest.raises(OSError, match="Input/output"):
            (then / path).read_text()
    site.xlfs("restore", site.mnt / name / "tmp/old", first)
    assert read(s3, where, "tmp/old", VersionId="null") == b"now"
    (site.mnt / name / "tmp/old").unlink()
    assert keys_in(s3, where) == ["kept", "tmp/", "tmp/replaced"]

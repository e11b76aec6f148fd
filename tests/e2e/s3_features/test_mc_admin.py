"""`mc admin trace` and `mc admin heal`."""

import json
import shutil
from urllib.parse import urlsplit

from browsers import fetch
from disks import flip_a_byte
from harness import ROOT_PASSWORD, ROOT_USER, Site, random_bytes, tool, wait_until
from identities import outcome
from own_keys import OWN_KEY
from s3_wire import MIB, b64

from .clients import as_it_comes, is_on_each_drive, new_bucket


def test_mc_admin_trace_shows_calls_and_no_secrets(server):
    s3, where = new_bucket(server)
    lab, logs = server.lab, {}
    alias = {"MC_HOST_traced": server.alias(ROOT_USER, ROOT_PASSWORD)}
    for name, flags in (("all", ["--verbose"]), ("errors", ["--errors"])):
        log = lab.directory / f"{server.name}-{name}.trace"
        words = ["--config-dir", lab.directory / "mc", "admin", "trace", "--json", *flags, "traced"]
        logs[name] = log, lab.spawn(tool("mc"), *words, log=log, env=alias)

    def traced(name, operation):
        lines = logs[name][0].read_text().split("\n")[:-1]
        return [call for call in map(json.loads, lines) if call["api"] == f"s3.{operation}"]

    def are_listening():
        outcome(s3.head_object, **where, Key="absent")
        return traced("all", "HeadObject") and traced("errors", "HeadObject")

    wait_until(are_listening, "both traces", interval=0.1)
    url = as_it_comes(server).generate_presigned_url("get_object", where | {"Key": "k"})
    s3.put_object(**where, Key="k", Body=b"data", **OWN_KEY)
    assert fetch("GET", url).status == 400
    wait_until(lambda: traced("all", "GetObject") and traced("errors", "GetObject"), "the GET")
    for _, process in logs.values():
        process.terminate()
    (put,) = traced("all", "PutObject")
    assert (put["path"], put["response"]["statusCode"]) == (f"/{where['Bucket']}/k", 200)
    assert traced("errors", "PutObject") == []
    if isinstance(server, Site):
        text = logs["all"][0].read_text()
        signature = urlsplit(url).query.split("Signature=")[1].split("&")[0]
        for secret in (b64(OWN_KEY["SSECustomerKey"].encode()), signature, "SignedHeaders"):
            assert secret not in text


def test_mc_admin_trace_shows_the_calls_of_administrators_apart(site):
    lab, log = site.lab, site.directory / "internal.trace"
    words = ["--config-dir", lab.directory / "mc", "admin", "trace", "--call", "internal", "traced"]
    alias = {"MC_HOST_traced": site.alias(ROOT_USER, ROOT_PASSWORD)}
    process, s3 = lab.spawn(tool("mc"), *words, log=log, env=alias), site.s3()

    def is_traced():
        s3.list_buckets()
        lab.mc("admin", "info", "a")
        return "/minio/admin/v3/info" in log.read_text()

    wait_until(is_traced, "the trace")
    process.terminate()
    assert "ListBuckets" not in log.read_text()


def test_mc_admin_heal_mends_and_says_what_it_mended(server):
    s3, where = new_bucket(server)
    data, name = random_bytes(2 * MIB), where["Bucket"]
    for key in ("in/missing", "in/rotten", "in/sound", "out"):
        s3.put_object(**where, Key=key, Body=data)
    wait_until(lambda: is_on_each_drive(server, where, 4), "the drives")
    shutil.rmtree(server.drives[1] / name / "in/missing")
    (rotten,) = (server.drives[2] / name / "in/rotten").glob("*/part.1")
    sound_bytes = rotten.read_bytes()
    flip_a_byte(rotten)

    def heal(*words):
        lines = server.lab.mc("admin", "heal", "--json", *words).stdout.splitlines()
        return [json.loads(line) for line in lines]

    *items, summary = heal("--recursive", "--scan", "deep", f"{server.name}/{name}/in")
    online = {
        item["name"].partition("/")[2]: (item["before"]["online"], item["after"]["online"])
        for item in items
        if item["type"] == "object"
    }
    assert online == {"in/missing": (3, 4), "in/rotten": (3, 4), "in/sound": (4, 4)}
    assert (summary["objects_scanned"], summary["objects_healed"]) == (3, 2)
    assert rotten.read_bytes() == sound_bytes
    assert (server.drives[1] / name / "in/missing/xl.meta").exists()
    assert "No active healing" in server.lab.mc("admin", "heal", server.name).stdout
    if not isinstance(server, Site):
        return
    for drive in server.drives:
        flip_a_byte(*(drive / name / "out").glob("*/part.1"))
    items = heal("--recursive", "--scan", "deep", f"a/{name}/out")
    assert [item["after"]["color"] for item in items if item["type"] == "object"] == ["grey"]
    s3.delete_object(**where, Key="out")
    assert heal("--recursive", "--force", "a")[-1]["objects_scanned"] >= 3
    refused = server.lab.mc("admin", "heal", "--dry-run", f"a/{name}", check=False)
    assert "dry run" in refused.stderr

"""What a browser can do: presigned URLs, forms and CORS."""

import hashlib
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from browsers import fetch, form_body, post_form
from harness import ROOT_PASSWORD, ROOT_USER, random_bytes
from identities import SECRET, add_user, assume_role, outcome, statement
from s3_wire import MIB, crc32, element

from .clients import as_it_comes, keys_in, new_bucket, open_to_all, read

PAGE = "https://app.example"


def test_sigv2_urls_allow_what_was_signed_and_nothing_else(server):
    s3, where = new_bucket(server, versioned=True)
    key, sign = "a b/ü+&?.txt", as_it_comes(server).generate_presigned_url
    put, get = (sign(call, where | {"Key": key}) for call in ("put_object", "get_object"))
    assert "AWSAccessKeyId=" in get
    first = fetch("PUT", put, body=b"one").headers["x-amz-version-id"]
    assert fetch("PUT", put, body=b"two").status == 200
    assert fetch("GET", get, {"Range": "bytes=1-"}).body == b"wo"
    named = {"Key": key, "VersionId": first, "ResponseContentDisposition": "inline; filename=a"}
    old = fetch("GET", sign("get_object", where | named))
    assert (old.body, old.headers["content-disposition"]) == (b"one", "inline; filename=a")

    for method, url, headers in [
        ("DELETE", get, {}),
        ("GET", get.replace(".txt", ".bin"), {}),
        ("GET", get.replace("Expires=", "Expires=1"), {}),
        ("GET", f"{get}&versionId={first}", {}),
        ("PUT", put, {"x-amz-copy-source": f"{where['Bucket']}/other"}),
        ("PUT", put, {"Content-Type": "text/html"}),
    ]:
        assert fetch(method, url, headers).code == "SignatureDoesNotMatch", (method, url)
    assert fetch("GET", sign("get_object", where | {"Key": key}, -5)).code == "AccessDenied"
    assert read(s3, where, key) == b"two"


def test_sigv2_urls_carry_headers_tokens_and_parts_and_obey_policies(site):
    s3, where = new_bucket(site)
    sign, at = as_it_comes(site).generate_presigned_url, where | {"Key": "k"}
    put = sign("put_object", at | {"ContentType": "text/plain", "Metadata": {"colour": "red"}})
    assert fetch("PUT", put, {"Content-Type": "text/plain"}, b"x").status == 200
    assert s3.head_object(**at)["Metadata"] == {"colour": "red"}
    assert fetch("PUT", put.replace("=red", "=blue")).code == "SignatureDoesNotMatch"
    assert fetch("PUT", put + "&legal-hold").code == "SignatureDoesNotMatch"
    assert fetch("PUT", put, {"x-xlfs-continues": "other"}).code == "AccessDenied"
    assert fetch("GET", sign("list_objects", where)).xml.findtext("Contents/Key") == "k"
    upload = at | {"UploadId": s3.create_multipart_upload(**at)["UploadId"]}
    assert fetch("PUT", sign("upload_part", upload | {"PartNumber": 1}), body=b"p").status == 200
    named = at | {"VersionId": "null", "ResponseExpires": "Sun, 01 Jan 2090 00:00:00 GMT"}
    swallowing = sign("get_object", named).replace("versionId=null&", "")
    swallowing = swallowing.replace("GMT", "GMT" + quote("&versionId=null"))
    assert fetch("GET", swallowing).code == "SignatureDoesNotMatch"

    reader = statement("Allow", "s3:GetObject", "*")
    only_v4 = {"StringNotEquals": {"s3:signatureversion": "AWS4-HMAC-SHA256"}}
    add_user(site.lab, site, "modern", reader, statement("Deny", "s3:*", "*", Condition=only_v4))
    old = as_it_comes(site, "modern", SECRET).generate_presigned_url("get_object", at)
    new = site.s3("modern", SECRET).generate_presigned_url("get_object", at)
    assert (fetch("GET", old).status, fetch("GET", new).status) == (403, 200)
    temporary = as_it_comes(site, *assume_role(site, ROOT_USER, ROOT_PASSWORD))
    assert fetch("GET", temporary.generate_presigned_url("get_object", at)).body == b"x"
    assert post_form(temporary.generate_presigned_post(**at), b"y").status == 204


@pytest.mark.parametrize("version", ["SigV2", "SigV4"])
def test_a_form_uploads_what_its_policy_allows(server, version):
    s3, where = new_bucket(server)
    sign = (as_it_comes(server) if version == "SigV2" else s3).generate_presigned_post
    fields = {"Content-Type": "image/png", "x-amz-meta-by": "ann", "success_action_status": "201"}
    conditions = [["starts-with", "$Content-Type", "image/"], ["content-length-range", 2, MIB]]
    conditions += [{"x-amz-meta-by": "ann"}, {"success_action_status": "201"}]
    form = sign(**where, Key="up/${filename}", Fields=fields, Conditions=conditions)
    data = random_bytes(MIB)
    reply = post_form(form, data, "cat ü.png")
    assert (reply.status, reply.xml.findtext("Key")) == (201, "up/cat ü.png")
    got = s3.get_object(**where, Key="up/cat ü.png")
    assert got["Body"].read() == data and got["ETag"] == f'"{hashlib.md5(data).hexdigest()}"'
    assert (got["ContentType"], got["Metadata"]) == ("image/png", {"by": "ann"})

    signature = "signature" if version == "SigV2" else "x-amz-signature"
    for changed in [
        {"key": "elsewhere"},
        {"Content-Type": "text/html"},
        {"x-amz-meta-by": "bob"},
        {signature: form["fields"][signature][::-1]},
    ]:
        assert post_form(form, b"data", **changed).status == 403, changed
    assert post_form(form, data + b"!").code == "EntityTooLarge"
    assert post_form(form, b"x").code == "EntityTooSmall"
    assert post_form(sign(**where, Key="late", ExpiresIn=-5), b"data").status == 403
    assert keys_in(s3, where) == ["up/cat ü.png"]


def test_a_form_is_judged_and_stored_as_a_put_is(site):
    s3, where = new_bucket(site)

    def form(client=s3, **fields):
        conditions = [{name: value} for name, value in fields.items()]
        return client.generate_presigned_post(
            **where, Key="k", Fields=fields, Conditions=conditions
        )

    # Around the sizes at which a body is held in memory, or gets a second part.
    for size in (0, 65535, 300000, 16 * MIB, 16 * MIB + 1):
        data = (b"\r\n--boundar" + random_bytes(size, size))[:size]
        assert post_form(form(), data).status == 204
        assert read(s3, where, "k") == data, size
    tags = element("Tagging", element("TagSet", "<Tag><Key>a</Key><Value>b</Value></Tag>"))
    done = post_form(form(tagging=tags, success_action_redirect=f"{PAGE}/done?a=b"), b"kept")
    assert done.status == 303
    assert parse_qs(urlsplit(done.headers["location"]).query)["key"] == ["k"]
    assert s3.get_object_tagging(**where, Key="k")["TagSet"] == [{"Key": "a", "Value": "b"}]

    reader = add_user(site.lab, site, "reader", statement("Allow", "s3:GetObject", "*"))
    anonymous = {"url": form()["url"], "fields": {"key": "k"}}
    elsewhere = form() | {"url": f"{site.url}/{new_bucket(site)[1]['Bucket']}"}
    for refused, more, code in [
        (form(), {"x-amz-meta-extra": "1"}, "AccessDenied"),
        (form(reader), {}, "AccessDenied"),
        (anonymous, {}, "AccessDenied"),
        (elsewhere, {}, "AccessDenied"),
        (form(acl="public-read"), {}, "NotImplemented"),
        (form(**{"x-amz-copy-source": "a/b"}), {}, "NotImplemented"),
        (form(**{"x-amz-checksum-crc32": crc32(b"other")}), {}, "BadDigest"),
        (form(**{"x-amz-meta-a": "b\r\nSet-Cookie: c"}), {}, "InvalidArgument"),
        (form(success_action_redirect="javascript:alert(1)"), {}, "InvalidArgument"),
    ]:
        assert post_form(refused, b"data", **more).code == code, (refused, more)
    headers, body = form_body(form()["fields"], b"data", "name")
    late = b'\r\nContent-Disposition: form-data; name="x-amz-acl"\r\n\r\nprivate\r\n--boundary--'
    assert fetch("POST", form()["url"], headers, body[:-10]).code == "MalformedPOSTRequest"
    assert fetch("POST", form()["url"], headers, body[:-4] + late).code == "InvalidArgument"
    assert read(s3, where, "k") == b"kept"
    open_to_all(s3, where, "s3:PutObject", Condition={"StringLike": {"aws:Referer": f"{PAGE}/*"}})
    headers, body = form_body({"key": "k"}, b"from anybody", "name")
    assert fetch("POST", anonymous["url"], headers, body).status == 403
    assert fetch("POST", anonymous["url"], headers | {"Referer": f"{PAGE}/"}, body).status == 204


def preflight(url, method, origin=PAGE, headers="content-type"):
    asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": headers}
    return fetch("OPTIONS", url, {"Origin": origin} | asked)


def lets_in(reply, origin=PAGE):
    return reply.headers.get("access-control-allow-origin") in (origin, "*")


def test_a_page_may_use_a_presigned_url_unless_the_site_names_other_origins(server):
    s3, where = new_bucket(server)
    url = s3.generate_presigned_url("put_object", where | {"Key": "k"})
    asked = preflight(url, "PUT")
    assert asked.status < 300 and lets_in(asked)
    assert "PUT" in asked.headers["access-control-allow-methods"]
    assert asked.headers["access-control-allow-headers"].lower() == "content-type"
    done = fetch("PUT", url, {"Origin": PAGE}, b"data")
    assert lets_in(done) and "etag" in done.headers["access-control-expose-headers"].lower()

    setting = ("admin", "config", "set", server.name, "api")
    server.lab.mc(*setting, "cors_allow_origin=https://*.example,https://b.test")
    try:
        assert lets_in(preflight(url, "PUT"))
        assert not lets_in(preflight(url, "PUT", "https://evil.test"), "https://evil.test")
    finally:
        server.lab.mc("admin", "config", "reset", server.name, "api", "cors_allow_origin")


def test_a_buckets_cors_rules_decide_and_a_public_bucket_needs_them(site):
    s3, where = new_bucket(site)
    s3.put_object(**where, Key="k", Body=b"public")
    open_to_all(s3, where)
    bare = f"{site.url}/{where['Bucket']}/k"
    signed = s3.generate_presigned_url("get_object", where | {"Key": "k"})
    assert lets_in(fetch("GET", signed, {"Origin": PAGE})) and lets_in(preflight(signed, "GET"))
    assert not lets_in(fetch("GET", bare, {"Origin": PAGE}))
    assert preflight(bare, "PUT").code == "AccessForbidden"
    assert not lets_in(fetch("GET", f"{site.url}/minio/admin/v3/info", {"Origin": PAGE}))

    assert outcome(s3.get_bucket_cors, **where) == "NoSuchCORSConfiguration"
    rule = {"AllowedOrigins": ["https://*.example"], "AllowedMethods": ["GET", "PUT"]}
    rule |= {"AllowedHeaders": ["x-amz-*"], "ExposeHeaders": ["ETag"], "MaxAgeSeconds": 60}
    s3.put_bucket_cors(**where, CORSConfiguration={"CORSRules": [rule]})
    assert s3.get_bucket_cors(**where)["CORSRules"] == [rule]
    asked = preflight(bare, "PUT", headers="X-Amz-Meta-A, x-amz-date")
    assert asked.headers["access-control-allow-origin"] == PAGE
    assert asked.headers["access-control-max-age"] == "60"
    got = fetch("GET", bare, {"Origin": PAGE})
    assert lets_in(got) and got.headers["access-control-expose-headers"] == "ETag"
    assert "Origin" in fetch("GET", bare).headers["vary"]
    for method, origin, headers in [
        ("DELETE", PAGE, ""),
        ("PUT", "https://app.example.evil.test", ""),
        ("PUT", PAGE, "content-type"),
    ]:
        assert preflight(signed, method, origin, headers).code == "AccessForbidden"
    for wrong in ({"AllowedMethods": ["PATCH"]}, {"AllowedOrigins": ["*a*"]}):
        rules = {"CORSRules": [rule | wrong]}
        assert outcome(s3.put_bucket_cors, **where, CORSConfiguration=rules) == "InvalidRequest"
    target = f"a/{where['Bucket']}"
    rules = site.lab.mc("cors", "get", target).stdout
    (site.directory / "cors.xml").write_text(rules.replace(">60<", ">90<"))
    site.lab.mc("cors", "set", target, site.directory / "cors.xml")
    assert s3.get_bucket_cors(**where)["CORSRules"] == [rule | {"MaxAgeSeconds": 90}]
    site.lab.mc("cors", "remove", target)
    assert not lets_in(fetch("GET", bare, {"Origin": PAGE}))

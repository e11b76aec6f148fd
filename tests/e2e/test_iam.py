"""Identities, policies and server settings, through the real mc."""

import base64
import json
import zipfile

import pytest

from browsers import post_form
from harness import ROOT_PASSWORD, ROOT_USER
from identities import (
    EXPIRY,
    POPULATED,
    SECRET,
    add_service_account,
    add_user,
    admin,
    alias_of,
    outcome,
    policy,
    policy_file,
    populate,
    population,
    refusal,
    request,
    rights,
    statement,
)

pytestmark = pytest.mark.time_limit(300)


@pytest.fixture
def a(lab):
    site = lab.site("a", mount=False).start()
    site.s3().create_bucket(Bucket="bkt")
    site.s3().put_object(Bucket="bkt", Key="file", Body=b"private")
    return site


METRICS_PAGES = {"/minio/v2/metrics/": "cluster", "/minio/metrics/v3": "/cluster/health"}


def form_of(site, key, secret):
    if key is None:
        return {"url": f"{site.url}/bkt", "fields": {"key": "file"}}
    return site.s3(key, secret).generate_presigned_post("bkt", "file")


def test_every_route_refuses_callers_without_the_right(lab, site):
    site.s3().create_bucket(Bucket="bkt")
    site.s3().put_object(Bucket="bkt", Key="file", Body=b"private")
    add_user(lab, site, "nobody")
    add_user(lab, site, "stranger", statement("Allow", "s3:GetObject", "elsewhere/*"))
    listing = request(site, "GET", "/minio/xlfs/admin/v1/routes", ROOT_USER, ROOT_PASSWORD)[1]
    routes = json.loads(listing)["routes"]
    assert {route["target"] for route in routes} >= {"path", "service", "bucket", "object"}

    let_in = []
    for route in routes:
        selector, action = route["selector"], route["action"]
        if selector.startswith("/minio/health/"):
            continue
        start = {"service": "/", "bucket": "/bkt", "object": "/bkt/file"}.get(route["target"])
        path = selector if start is None else start + (selector and f"?{selector}=")
        if route["target"] == "prefix":
            path += METRICS_PAGES.get(selector, "v1/warehouses")
        callers = [(None, None), (ROOT_USER, "wrong"), ("unknown", SECRET), ("nobody", SECRET)]
        # These let any account with a policy state its request, and then judge that.
        if action not in ("xlfs:SelfService", "xlfs:HandlerDecides"):
            callers.append(("stranger", SECRET))
        for method in [route["method"]] if route["method"] else ["GET", "POST", "DELETE"]:
            # The catalog reads the name of a new warehouse in order to judge the request.
            body = b'{"name": "new"}' if (route["target"], method) == ("prefix", "POST") else None
            refused = 403
            if selector.endswith("/oauth/tokens"):
                body, refused = b"grant_type=client_credentials", 401
            for key, secret in callers:
                if (method, path) == ("POST", "/bkt"):
                    status = post_form(form_of(site, key, secret), b"new").status
                else:
                    status = request(site, method, path, key, secret, body)[0]
                if status != refused:
                    let_in.append((method, path, key, status))
    assert let_in == []
    assert site.s3().get_object(Bucket="bkt", Key="file")["Body"].read() == b"private"


def test_users_groups_and_policies(lab, a):
    populate(lab, a)
    assert population(a.restart()) == POPULATED
    users = {user["accessKey"]: user for user in admin(lab, "user", "list", "a")}
    assert (users["ann"]["policyName"], users["off"]["userStatus"]) == ("ann", "disabled")
    assert admin(lab, "user", "info", "a", "bob")[0]["memberOf"][0]["name"] == "staff"
    assert admin(lab, "group", "info", "a", "staff")[0]["members"] == ["bob", "off"]
    assert len(admin(lab, "policy", "list", "a")) == 6
    assert admin(lab, "policy", "entities", "a")[0]["result"]["policyMappings"] == [
        {"policy": "ann", "users": ["ann"], "groups": None},
        {"policy": "readonly", "users": None, "groups": ["staff"]},
    ]
    for cause, command in {
        "detach it first": ["policy", "rm", "a", "ann"],
        "built-in": ["policy", "rm", "a", "readonly"],
        "no policy named": ["policy", "attach", "a", "absent", "--user", "ann"],
        "remove its members": ["group", "rm", "a", "staff"],
        "no user named": ["group", "add", "a", "staff", "absent"],
        "already in use": ["user", "add", "a", ROOT_USER, SECRET],
        "must not hold": ["user", "add", "a", "../../config", SECRET],
        "8 to": ["user", "add", "a", "weak", "short"],
    }.items():
        assert cause in refusal(lab, "admin", *command)

    admin(lab, "group", "disable", "a", "staff")
    assert rights(a, "bob") == ""
    admin(lab, "user", "rm", "a", "ann")
    add_user(lab, a, "ann")
    assert (rights(a, "ann"), rights(a, "reader")) == ("", None)

    saved = lab.directory / "saved.json"
    text = json.dumps(json.loads(policy(statement("Allow", "s3:PutObject", "*"))), indent="\t")
    saved.write_text(text, encoding="utf-8-sig", newline="\r\n")
    admin(lab, "policy", "create", "a", "ann", saved)
    admin(lab, "policy", "attach", "a", "ann", "--user", "ann")
    assert rights(a, "ann") == "w"
    admin(lab, "policy", "detach", "a", "ann", "--user", "ann")
    assert rights(a, "ann") == ""


def test_conditions_versions_and_bucket_policies(lab, a):
    root = a.s3()
    root.put_bucket_versioning(Bucket="bkt", VersioningConfiguration={"Status": "Enabled"})
    root.put_object(Bucket="bkt", Key="tagged", Body=b"", Tagging="open=yes")
    home = "home/${aws:username}/*"
    ann = add_user(
        lab,
        a,
        "ann",
        statement("Allow", "s3:GetObject s3:PutObject s3:DeleteObject", f"bkt/{home}"),
        statement("Allow", "s3:ListBucket", "bkt", Condition={"StringLike": {"s3:prefix": home}}),
        statement(
            "Allow",
            "s3:GetObject",
            "bkt/*",
            Condition={"StringEquals": {"s3:ExistingObjectTag/open": "yes"}},
        ),
    )
    own = {"Key": "home/ann/x"}
    version = ann.put_object(Bucket="bkt", Body=b"", **own)["VersionId"]
    for expected, call, arguments in [
        ("AccessDenied", ann.put_object, {"Key": "home/bob/x"}),
        ("ok", ann.list_objects_v2, {"Prefix": "home/ann/"}),
        ("AccessDenied", ann.list_objects_v2, {}),
        ("ok", ann.get_object, {"Key": "tagged"}),
        ("AccessDenied", ann.get_object, {"Key": "file"}),
        ("AccessDenied", ann.copy_object, own | {"CopySource": "bkt/file"}),
        ("AccessDenied", ann.get_object, own | {"VersionId": version}),
        ("AccessDenied", ann.delete_object, own | {"VersionId": version}),
    ]:
        assert outcome(call, Bucket="bkt", **arguments) == expected, (call, arguments)
    doomed = [own, own | {"VersionId": version}, {"Key": "file"}]
    deleted = ann.delete_objects(Bucket="bkt", Delete={"Objects": doomed})
    assert [error["Code"] for error in deleted["Errors"]] == ["AccessDenied"] * 2

    def set_policy(*statements):
        return outcome(root.put_bucket_policy, Bucket="bkt", Policy=policy(*statements))

    for network, status in (("10.0.0.0/8", 403), ("127.0.0.0/8", 200)):
        near = {"IpAddress": {"aws:SourceIp": network}}
        set_policy(statement("Allow", "s3:GetObject", "bkt/*", Principal="*", Condition=near))
        assert request(a, "GET", "/bkt/file")[0] == status
    assert request(a, "PUT", "/bkt/file")[0] == 403
    assert set_policy(statement("Allow", "s3:*", "other/*", Principal="*")) == "MalformedPolicy"
    in_clear = {"Bool": {"aws:SecureTransport": "false"}}
    set_policy(statement("Deny", "s3:*", "bkt/*", Principal="*", Condition=in_clear))
    assert rights(a, "ann", name="home/ann/x") == ""
    root.delete_bucket_policy(Bucket="bkt")
    assert rights(a, "ann", name="home/ann/x") == "rw"
    assert outcome(root.get_bucket_policy, Bucket="bkt") == "NoSuchBucketPolicy"
    lab.mc("anonymous", "set", "public", "a/bkt")
    assert "`public`" in lab.mc("anonymous", "get", "a/bkt").stdout
    assert request(a, "PUT", "/bkt/anonymous")[0] == 200


def test_service_accounts_never_exceed_their_parent(lab, a):
    add_user(lab, a, "ann", statement("Allow", "s3:GetObject s3:PutObject", "bkt/*"))
    add_user(lab, a, "keymaker", statement("Allow", "admin:CreateServiceAccount admin:ServerInfo"))
    ann, keymaker = alias_of(a, "ann"), alias_of(a, "keymaker")
    reading = policy_file(lab, statement("Allow", "s3:Get* s3:List*", "*"))
    add_service_account(lab, "me", "ann", "robot", "--policy", reading, env=ann)
    assert rights(a, "robot") == "r"
    assert outcome(a.s3("robot", SECRET).list_objects_v2, Bucket="bkt") == "AccessDenied"
    for env, command in [
        (alias_of(a, "robot"), ["user", "svcacct", "add", "me", "ann"]),
        (alias_of(a, "robot"), ["user", "svcacct", "edit", "me", "robot", "--name", "x"]),
        (alias_of(a, "robot"), ["user", "add", "me", "ann", "another-secret"]),
        (ann, ["user", "svcacct", "add", "me", "keymaker"]),
        (ann, ["user", "add", "me", "keymaker", "another-secret"]),
        (ann, ["user", "info", "me", "keymaker"]),
        (ann, ["group", "add", "me", "admins", "ann"]),
        (keymaker, ["user", "svcacct", "rm", "me", "robot"]),
        (keymaker, ["user", "svcacct", "list", "me", "ann"]),
    ]:
        assert "lacks admin:" in refusal(lab, "admin", *command, env=env), command
    assert "only root" in refusal(
        lab, "admin", "user", "svcacct", "add", "me", ROOT_USER, env=keymaker
    )
    own_route = "/minio/xlfs/admin/v1/status"
    assert [request(a, "GET", own_route, key)[0] for key in ("keymaker", "ann")] == [200, 403]

    writing = policy_file(lab, statement("Allow", "s3:PutObject", "*"))
    admin(lab, "user", "svcacct", "edit", "me", "robot", "--policy", writing, env=ann)
    assert rights(a, "robot") == "w"
    assert admin(lab, "accesskey", "info", "a", "robot")[0]["parentUser"] == "ann"
    assert "robot" in lab.mc("admin", "accesskey", "list", "a", "--all").stdout
    made = admin(lab, "accesskey", "create", "a", "--expiry-duration", "1h")[0]
    assert a.s3(made["accessKey"], made["secretKey"]).list_buckets()["Buckets"]
    admin(lab, "user", "svcacct", "rm", "me", "robot", env=ann)
    assert rights(a, "robot") is None


def test_info_and_settings(lab, a):
    assert "4 drives online, 0 drives offline, EC:2" in lab.mc("admin", "info", "a").stdout

    def config(*arguments):
        return lab.mc("admin", "config", arguments[0], "a", *arguments[1:]).stdout

    assert "restart" not in config("set", "replication", "proxy=off")
    assert "proxy" in config("set", "replication")
    for cause, words in {
        "no subsystem": ["absent", "a=b"],
        "no key": ["replication", "absent=1"],
        "replication proxy:": ["replication", "proxy=maybe"],
    }.items():
        assert cause in refusal(lab, "admin", "config", "set", "a", *words)
    a.env["XLFS_REPLICATION_PROXY"] = "on"
    a.restart()
    assert "# XLFS_REPLICATION_PROXY=on\nreplication proxy=on" in config("get", "replication")
    a.env.clear()
    a.restart()
    assert "proxy=off" in config("get", "replication")
    config("reset", "replication", "proxy")
    assert "proxy=on" in config("get", "replication")


@pytest.mark.parametrize("first", ["xlfs", "minio"])
@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "kms"])
def test_identities_on_the_drives_are_in_force_for_both(lab, first, encrypted):
    site = lab.site("a", mount=False)
    minio = lab.minio(drives=site)
    if encrypted:
        site.env = minio.env = {
            "MINIO_KMS_SECRET_KEY": f"key:{base64.b64encode(b'k' * 32).decode()}"
        }
    one, other = (site, minio) if first == "xlfs" else (minio, site)
    one.start().s3().create_bucket(Bucket="bkt")
    populate(lab, one)
    add_service_account(lab, one.name, ROOT_USER, "of-root")
    lab.mc("admin", "config", "set", one.name, "api", "replication_max_workers=77")
    one.stop()
    stored = [path.read_bytes() for path in site.drives[0].glob(".minio.sys/config/**/xl.meta")]
    assert any(b"secretKey" in content for content in stored) != encrypted

    assert population(other.start()) == POPULATED
    assert rights(other, "of-root") == "rw"
    assert "workers=77" in lab.mc("admin", "config", "get", other.name, "api").stdout
    info = admin(lab, "user", "svcacct", "info", other.name, "reader")[0]
    assert info["expiration"].startswith(EXPIRY)
    admin(lab, "user", "rm", other.name, "ann")
    admin(lab, "user", "enable", other.name, "off")
    admin(lab, "group", "rm", other.name, "staff", "bob")
    lab.mc("admin", "config", "set", other.name, "api", "replication_max_workers=88")
    other.stop()

    one.start()
    assert [rights(one, key) for key in ("ann", "reader", "bob", "off")] == [None, None, "", "r"]
    assert "workers=88" in lab.mc("admin", "config", "get", one.name, "api").stdout


def test_minio_starts_on_policies_that_it_could_not_read(lab, a):
    def reading(effect, key, **condition):
        return statement(effect, "s3:GetObject s3:GetObjectAcl", f"bkt/{key}", Condition=condition)

    unreadable = {"StringEqualsIfExists": {"aws:Referer": "x"}}
    tables = {"Effect": "Allow", "Action": "s3tables:*", "Resource": "arn:aws:s3tables:::bucket/*"}
    everything = {"Effect": "Allow", "NotAction": "s3:PutObject", "Resource": "*"}
    add_user(lab, a, "ann", everything, tables, reading("Deny", "no", **unreadable))
    public = [
        reading("Allow", "file"),
        reading("Allow", "extra", **unreadable),
        statement("Allow", "s3:ListBucket", "bkt/*"),
        statement("Deny", "s3:Put*", "bkt/*", Condition={"Null": {"s3:prefix": "true"}}),
    ]
    a.s3().put_bucket_policy(Bucket="bkt", Policy=policy(*(s | {"Principal": "*"} for s in public)))
    for key in ("no", "extra"):
        a.s3().put_object(Bucket="bkt", Key=key, Body=b"")

    def in_force(server):
        anonymous = [request(server, "GET", f"/bkt{path}")[0] for path in ("", "/file", "/extra")]
        return rights(server, "ann"), rights(server, "ann", name="no"), anonymous

    a.stop()
    minio = lab.minio(drives=a).start()
    assert in_force(minio) == ("r", "", [200, 200, 403])
    minio.stop()
    assert in_force(a.start()) == ("r", "", [200, 200, 200])
    assert "s3tables:*" in lab.mc("admin", "policy", "info", "a", "ann").stdout


def test_policies_that_minio_takes_too_mean_the_same_on_both(lab, a):
    def allowing(key, **more):
        return statement("Allow", "s3:GetObject", f"bkt/{key}", **more)

    def until(operator, value):
        key = "aws:CurrentTime" if operator == "Date" else "aws:EpochTime"
        return {f"{operator}LessThan": {key: value}}

    statements = {
        "everybody": {"Principal": "*"},
        "somebody": {"Principal": {"AWS": ["bob"]}},
        "future": {"Condition": until("Date", "2200-01-01T00:00:00+0000")},
        "past": {"Condition": until("Date", "2001-01-01T00:00:00+0000")},
        "fraction": {"Condition": until("Numeric", 1000.5)},
    }
    listing = {"NumericLessThanEquals": {"s3:max-keys": 1000.0}}
    add_user(
        lab,
        a,
        "ann",
        statement("Allow", "s3:ListBucket", "bkt", Condition=listing),
        *(allowing(key, **more) for key, more in statements.items()),
    )
    all_but_bob = policy(allowing("*", NotPrincipal={"AWS": ["bob"]}))
    assert outcome(a.s3().put_bucket_policy, Bucket="bkt", Policy=all_but_bob) == "MalformedPolicy"

    def check(server):
        assert [key for key in statements if rights(server, "ann", name=key)] == [
            "everybody",
            "future",
        ]
        listed = server.s3("ann", SECRET).list_objects_v2
        outcomes = [outcome(listed, Bucket="bkt", MaxKeys=count) for count in (1000, 1001)]
        assert outcomes == ["ok", "AccessDenied"]
        assert request(server, "GET", "/bkt/file")[0] == 403

    check(a)
    a.stop()
    minio = lab.minio(drives=a).start()
    check(minio)

    # An import is how MinIO comes to store each kind of empty policy.
    empty = {
        "null": (None, "r"),
        "braces": ({}, "r"),
        "versioned": ({"Version": "2012-10-17", "Statement": None}, ""),
        "listed": ({"Statement": []}, ""),
    }
    account = {"parent": "ann", "secretKey": SECRET, "status": "on", "claims": {}}
    accounts = {key: account | {"accessKey": key, "sessionPolicy": empty[key][0]} for key in empty}
    with zipfile.ZipFile(lab.directory / "iam.zip", "w") as archive:
        archive.writestr("iam-assets/svcaccts.json", json.dumps(accounts))
    lab.mc("admin", "cluster", "iam", "import", minio.name, lab.directory / "iam.zip")
    expected = {key: empty[key][1] for key in empty}
    assert {key: rights(minio, key, name="future") for key in empty} == expected
    minio.stop()
    a.start()
    assert {key: rights(a, key, name="future") for key in empty} == expected

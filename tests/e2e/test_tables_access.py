"""The catalog's OAuth2 tokens, and the S3 credentials that it vends."""

import base64
import contextlib
import http.client
import json
import urllib.parse

import pytest
from botocore.auth import SigV4Auth
from botocore.credentials import Credentials

from harness import ROOT_PASSWORD, ROOT_USER, wait_until
from iceberg_clients import DB, Bearer, Rest, add_engineer, configure, tables
from iceberg_files import SCHEMA
from identities import SECRET, add_user, admin, assume_role, client_for, outcome, policy, statement

EXCHANGE = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
}
DELEGATION = "X-Iceberg-Access-Delegation"


@pytest.fixture
def rest(lab):
    return Rest(lab.site("east", mount=False).start()).make_lake()


def ask(site, basic=None, **form):
    """The token endpoint's status and reply."""
    headers = {"Authorization": b"Basic " + base64.b64encode(basic.encode())} if basic else {}
    body = urllib.parse.urlencode({"grant_type": "client_credentials"} | form)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", site.port)) as link:
        link.request("POST", "/_iceberg/v1/oauth/tokens", body, headers)
        reply = link.getresponse()
        return reply.status, json.loads(reply.read())


def log_in(site, key, secret=SECRET):
    return Bearer(site, ask(site, client_id=key, client_secret=secret)[1]["access_token"])


def on_tables(verbs, **more):
    actions = [f"s3tables:{verb}" for verb in verbs.split()]
    return {"Effect": "Allow", "Action": actions, "Resource": "arn:aws:s3tables:::*", **more}


def vended(rest, name):
    return rest("GET", f"{DB}/tables/{name}")["config"]


def s3_with(site, config):
    names = ("access-key-id", "secret-access-key", "session-token")
    return client_for(site, "s3", *(config[f"s3.{name}"] for name in names))


def reach(site, config, directory):
    """Of "r", "w" and "l", whether the credentials can read, write and list in the directory."""
    bucket, _, prefix = f"{directory}/".removeprefix("s3://").partition("/")
    s3 = s3_with(site, config)
    outcomes = {
        "r": outcome(s3.get_object, Bucket=bucket, Key=f"{prefix}file"),
        "w": outcome(s3.put_object, Bucket=bucket, Key=f"{prefix}file"),
        "l": outcome(s3.list_objects_v2, Bucket=bucket, Prefix=prefix),
    }
    assert set(outcomes.values()) <= {"ok", "NoSuchKey", "AccessDenied"}
    return "".join(right for right, code in outcomes.items() if code != "AccessDenied")


def test_tokens_are_granted_refreshed_and_ended(lab, rest):
    site = rest.site
    odd = "a+secret:with%41"
    admin(lab, "user", "add", site.name, "odd", odd)
    for basic in (f"odd:{odd}", f"odd:{urllib.parse.quote(odd)}"):
        code, reply = ask(site, basic, scope="catalog")
        assert (code, reply["token_type"], reply["expires_in"]) == (200, "bearer", 3600)
    assert Bearer(site, reply["access_token"]).refusal("GET", DB).startswith("403 NotAuthorized")

    add_user(lab, site, "ann", on_tables("GetNamespace"))
    ann = log_in(site, "ann")
    ann("GET", DB)
    assert ann.refusal("DELETE", DB).startswith("403 NotAuthorizedException")
    session_token = assume_role(site, "ann")[2]
    for token in ("", "None", ann.token[:-4], ann.token.swapcase(), session_token):
        assert Bearer(site, token).refusal("GET", DB).startswith("401 NotAuthorizedException")
    assert outcome(client_for(site, "s3", "ann", SECRET, ann.token).list_buckets) == "InvalidToken"

    login = {"client_id": "ann", "client_secret": SECRET}
    exchange = EXCHANGE | {"subject_token": ann.token}
    for form, expected in [
        ({}, (401, "invalid_client")),
        (login | {"client_secret": "wrong"}, (401, "invalid_client")),
        (login | {"client_id": "nobody"}, (401, "invalid_client")),
        (login | {"grant_type": "password"}, (400, "unsupported_grant_type")),
        (login | {"scope": "read-only"}, (400, "invalid_scope")),
        (exchange | {"subject_token": session_token}, (400, "invalid_grant")),
        (exchange | {"actor_token": ann.token}, (400, "invalid_request")),
        (exchange | {"subject_token_type": "jwt"}, (400, "invalid_request")),
        (exchange | {"requested_token_type": "jwt"}, (400, "invalid_request")),
    ]:
        code, reply = ask(site, **form)
        assert (code, reply["error"]) == expected, form
    refreshed = Bearer(site, ask(site, **exchange)[1]["access_token"])
    refreshed("GET", DB)

    configure(site, "token_lifetime=1s")
    brief = log_in(site, "ann")
    configure(site, "token_lifetime=1h")
    wait_until(lambda: brief.send("GET", DB)[0] == 401, "the token to expire")
    expired = EXCHANGE | {"subject_token": brief.token}
    assert "expired" in ask(site, **expired)[1]["error_description"]
    assert ask(site, f"{ROOT_USER}:{ROOT_PASSWORD}", **expired)[1]["error"] == "invalid_grant"
    Bearer(site, ask(site, f"ann:{SECRET}", **expired)[1]["access_token"])("GET", DB)

    admin(lab, "policy", "detach", site.name, "ann", "--user", "ann")
    assert ann.send("GET", DB)[0] == 403
    admin(lab, "user", "disable", site.name, "ann")
    assert [ann.send("GET", DB)[0], refreshed.send("GET", DB)[0]] == [401, 401]
    assert [ask(site, **login)[0], ask(site, **exchange)[0]] == [401, 400]


def test_vended_credentials_reach_one_table_and_no_more_than_their_caller(lab, rest):
    site = rest.site
    root = log_in(site, ROOT_USER, ROOT_PASSWORD)
    site.s3().create_bucket(Bucket="plain")
    space = rest("GET", DB)["properties"]["location"]
    mine = rest.create("mine", properties={"write.data.path": "s3://lake/rows"})["location"]
    other = rest.create("other", location=f"{space}/other")["location"]
    wild = rest.create("wild", location="s3://lake/*")["location"]

    config = vended(root, "mine")
    assert (config["s3.endpoint"], config["s3.path-style-access"]) == (site.url, "true")
    places = [mine, "s3://lake/rows", f"{mine}2", other, "s3://lake", "s3://plain"]
    assert [reach(site, config, place) for place in places] == ["rwl", "rwl", "", "", "", ""]
    assert [reach(site, vended(root, "wild"), place) for place in (wild, "s3://lake/x")] == [
        "rwl",
        "",
    ]
    s3, key = s3_with(site, config), mine.removeprefix("s3://lake/") + "/copy"
    source = rest.location("other").removeprefix("s3://")
    assert outcome(s3.copy_object, Bucket="lake", Key=key, CopySource=source) == "AccessDenied"
    detour = f"{key}/../../{source.removeprefix('lake/')}"
    assert outcome(s3.get_object, Bucket="lake", Key=detour) != "ok"
    keys = [
        config[f"s3.{name}"] for name in ("access-key-id", "secret-access-key", "session-token")
    ]
    assert outcome(lambda: assume_role(site, *keys)) == "AccessDenied"

    def signing_with(session):
        client = Rest(site)
        client.authorize = SigV4Auth(Credentials(*session), "execute-api", "us-east-1").add_auth
        return client

    assert signing_with(keys).refusal("GET", f"{DB}/tables/mine").startswith("403")

    # Tables that come later take their directories out of reach.
    rest.create("nested", location=f"{mine}/nested")
    rest.create("sharing", properties={"write.data.path": "s3://lake/rows"})
    places = [f"{mine}/data", f"{mine}/nested", "s3://lake/rows"]
    assert [reach(site, config, place) for place in places] == ["rwl", "", ""]
    stem = mine.removeprefix("s3://lake/") + "/nes"
    assert outcome(s3.list_objects_v2, Bucket="lake", Prefix=stem) == "AccessDenied"

    add_user(lab, site, "reader", on_tables("GetTable GetTableData PutTableData"))
    add_user(lab, site, "browser", on_tables("GetTable UpdateTable"))
    in_db = {"StringEquals": {"s3tables:namespace": "db"}}
    add_user(
        lab, site, "maker", on_tables("CreateTable PutTableData GetTableData", Condition=in_db)
    )
    assert reach(site, vended(log_in(site, "reader"), "other"), other) == "rl"
    assert reach(site, vended(log_in(site, "reader"), "wild"), wild) == ""
    assert reach(site, vended(log_in(site, "browser"), "other"), other) == ""
    maker, staged = log_in(site, "maker"), {"name": "new", "schema": SCHEMA, "stage-create": True}
    config = maker("POST", f"{DB}/tables", staged | {"location": f"{space}/new"})["config"]
    assert [reach(site, config, place) for place in (f"{space}/new", other)] == ["rwl", ""]
    for taking in ({"location": other}, {"properties": {"write.metadata.path": "s3://lake/x"}}):
        assert maker.refusal("POST", f"{DB}/tables", staged | taking).startswith("403")

    # The limits of a session carry over to what is vended to it.
    limit = policy(on_tables("GetTable UpdateTable"), statement("Allow", "s3:GetObject", "*"))
    limited = signing_with(assume_role(site, ROOT_USER, ROOT_PASSWORD, Policy=limit))
    (credential,) = limited("GET", f"{DB}/tables/other/credentials")["storage-credentials"]
    assert (credential["prefix"], reach(site, credential["config"], other)) == (other, "r")
    renewal = f"{site.url}/_iceberg/v1/{DB}/tables/other/credentials"
    assert credential["config"]["client.refresh-credentials-endpoint"] == renewal

    for client, headers, is_given in [
        (rest, {}, False),
        (rest, {DELEGATION: "remote-signing,vended-credentials"}, True),
        (root, {DELEGATION: "none"}, False),
    ]:
        assert (
            bool(client.send("GET", f"{DB}/tables/other", None, headers)[1]["config"]) == is_given
        )

    configure(site, "token_lifetime=1s")
    s3 = s3_with(site, vended(root, "other"))
    wait_until(lambda: outcome(s3.get_object, Bucket="lake", Key="x") == "ExpiredToken", "expiry")


def test_tokens_and_credentials_cross_a_failover_but_never_write_on_a_replica(lab, rest):
    east, west = rest.site, lab.site("west", mount=False).start()
    configure(west, "replica_catalog=on")
    east.add_peer(west)
    on_east = log_in(east, *add_engineer(east))
    on_west = Bearer(west, on_east.token)
    home = on_east.create("t")["location"]
    east.sync(peers=True)
    on_west.wait_for(on_east, "t")

    from_east, from_west = vended(on_east, "t"), vended(on_west, "t")
    assert [reach(east, config, home) for config in (from_east, from_west)] == ["rwl", "rl"]
    east.sync(peers=True)
    assert [reach(west, config, home) for config in (from_east, from_west)] == ["rl", "rl"]
    s3 = s3_with(west, from_east)
    file = {"Bucket": "lake", "Key": home.removeprefix("s3://lake/") + "/file"}
    assert outcome(s3.delete_object, **file) == "AccessDenied"

    east.kill()
    tables(west, "failover")
    on_west.commit("t", {"action": "set-properties", "updates": {"on": "west"}})
    assert reach(west, from_east, home) == reach(west, vended(on_west, "t"), home) == "rwl"
    admin(lab, "user", "disable", west.name, "engineer")
    assert outcome(s3.get_object, **file) == "InvalidToken"

"""Temporary credentials from AssumeRole, beside real MinIO."""

import datetime
import json

from harness import ROOT_PASSWORD, ROOT_USER, run, tool
from harness.manual import code_blocks, sections
from identities import (
    SECRET,
    add_service_account,
    add_user,
    admin,
    assume_role,
    client_for,
    outcome,
    policy,
    refusal,
    request,
    statement,
)

READING = policy(statement("Allow", "s3:GetObject", "*"))


def prepare(lab, server):
    for bucket in ("bkt", "private"):
        server.s3().create_bucket(Bucket=bucket)
        server.s3().put_object(Bucket=bucket, Key="file", Body=b"text")
    add_user(lab, server, "ann", statement("Allow", "s3:*", "bkt/*"))
    return server


def reach(server, keys):
    """What comes of reading and writing in "bkt", and of reading in "private"."""
    calls = [("get_object", "bkt"), ("put_object", "bkt"), ("get_object", "private")]
    # MinIO may close the connection on which it has refused a request.
    return [
        outcome(getattr(client_for(server, "s3", *keys), call), Bucket=bucket, Key="file")
        for call, bucket in calls
    ]


def presigned_status(server, keys):
    place = {"Bucket": "bkt", "Key": "file"}
    url = client_for(server, "s3", *keys).generate_presigned_url("get_object", place)
    return request(server, "GET", url.removeprefix(server.url))[0]


def test_a_session_has_what_both_its_user_and_its_policy_allow_as_on_minio(lab):
    for server in (lab.site("a", mount=False).start(), lab.minio(drives=1).start()):
        prepare(lab, server)
        whole, reader = assume_role(server, "ann"), assume_role(server, "ann", Policy=READING)
        of_root = assume_role(server, ROOT_USER, ROOT_PASSWORD, Policy=READING)
        assert reach(server, whole) == ["ok", "ok", "AccessDenied"]
        assert reach(server, reader) == ["ok", "AccessDenied", "AccessDenied"]
        assert reach(server, of_root) == ["ok", "AccessDenied", "ok"]
        assert presigned_status(server, reader) == 200
        for mixed in (reader[:2], (*reader[:2], whole[2]), (whole[0], reader[1], whole[2])):
            assert presigned_status(server, mixed) in (400, 403)
        assert (
            outcome(lambda server=server, keys=reader: assume_role(server, *keys)) == "AccessDenied"
        )
        admin(lab, "user", "disable", server.name, "ann")
        assert presigned_status(server, whole) == 403


def test_sessions_end_with_their_parent_and_bad_requests_are_refused(lab):
    audit = lab.directory / "audit.json"
    site = prepare(lab, lab.site("a", mount=False, options=[f"audit_log={audit}"]).start())

    def refused(*keys, **parameters):
        return outcome(lambda: assume_role(site, *keys, **parameters))

    for parameters in (
        {"DurationSeconds": 899},
        {"DurationSeconds": 604801},
        {"PolicyArns": [{"arn": "arn:aws:iam::aws:policy/ReadOnlyAccess"}]},
    ):
        assert refused("ann", **parameters) == "InvalidParameterValue"
    for document in ("", "{", "{}", policy(statement("Allow", "s3:Fly", "*"))):
        assert refused("ann", Policy=document) == "MalformedPolicy"
    assert outcome(client_for(site, "sts", "ann").get_session_token) == "InvalidAction"
    assert refused("ann", "wrong-secret") == "SignatureDoesNotMatch"
    add_user(lab, site, "bob", statement("Deny", "sts:AssumeRole"))
    assert refused("bob") == "AccessDenied"

    (lab.directory / "job.json").write_text(READING)
    (example,) = code_blocks(sections("xlfs-iam.7")["TEMPORARY CREDENTIALS"])
    words = example.replace("http://localhost:9000", site.url).replace("\\\n", "").split()
    keys = {"AWS_ACCESS_KEY_ID": "ann", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "us-east-1"}
    made = json.loads(run(tool("aws"), *words[1:], env=keys, cwd=lab.directory).stdout)
    *reader, expiration = made["Credentials"].values()
    now = datetime.datetime.now(datetime.UTC)
    assert 600 < (datetime.datetime.fromisoformat(expiration) - now).total_seconds() <= 900
    site.restart()
    assert reach(site, reader) == ["ok", "AccessDenied", "AccessDenied"]

    # A session cannot get itself a lasting key, as its user could.
    for keys, parent in (
        (assume_role(site, "ann"), "ann"),
        (assume_role(site, ROOT_USER, ROOT_PASSWORD), ROOT_USER),
    ):
        alias = {"MC_HOST_me": site.alias(keys[0], ":".join(keys[1:]))}
        lab.mc("stat", "me/bkt/file", env=alias)
        said = refusal(lab, "admin", "user", "svcacct", "add", "me", parent, env=alias)
        assert "lacks admin:CreateServiceAccount" in said or "only root itself" in said

    # Neither enabling the user nor making it again brings a session back.
    add_service_account(lab, "a", "ann", "job")
    sessions = [reader, assume_role(site, "job")]
    assert [presigned_status(site, keys) for keys in sessions] == [200, 200]
    for verb in ("disable", "enable"):
        admin(lab, "user", verb, "a", "ann")
        assert [presigned_status(site, keys) for keys in sessions] == [403, 403]
    session = assume_role(site, "ann")
    admin(lab, "user", "rm", "a", "ann")
    add_user(lab, site, "ann", statement("Allow", "s3:*", "bkt/*"))
    assert reach(site, session) == ["InvalidToken"] * 3

    # A session expires no later than its parent.
    soon = datetime.datetime.now(datetime.UTC).replace(microsecond=0) + datetime.timedelta(hours=1)
    add_service_account(lab, "a", "ann", "job", "--expiry", soon.isoformat())
    role = {"RoleArn": "unused", "RoleSessionName": "test", "DurationSeconds": 7200}
    assert client_for(site, "sts", "job").assume_role(**role)["Credentials"]["Expiration"] == soon

    site.stop()
    logs = audit.read_text() + site.log.read_text()
    assert '"ann"' in logs and reader[0] not in logs
    assert not any(secret in logs for secret in reader[1:])

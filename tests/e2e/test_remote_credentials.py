"""Credentials that a program or a server hands to a mount of a URL, and their renewal."""

import datetime
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest

from harness import wait_until, write_synced
from remote_mounts import BUCKET, Proxy, RemoteMount, error_reply

SECRET = "secret-of-the-session"


def session(token, seconds=3600):
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
    return {
        "AccessKeyId": "temporary",
        "SecretAccessKey": SECRET,
        "SessionToken": token,
        "Expiration": end.isoformat(timespec="seconds"),
    }


@pytest.fixture
def store(lab):
    """It takes any signature, and notes the session tokens in `tokens`."""
    site = lab.site(mount=False).start()
    site.s3().create_bucket(Bucket=BUCKET)
    with Proxy(site) as proxy:
        proxy.tokens = []
        proxy.intercepts = lambda _, __, it: proxy.tokens.append(it.get("X-Amz-Security-Token"))
        yield proxy
        lab.stop_mounts()


@pytest.fixture
def mount(lab, store):
    """It has no keys, and `aws` is the directory of its files."""
    mount = RemoteMount(lab, [store.url])
    mount.env = {"HOME": mount.directory}
    mount.aws = mount.directory / ".aws"
    mount.aws.mkdir()
    yield mount
    assert SECRET not in mount.log.read_text()


def test_a_credential_process_is_run_again_in_time_and_when_refused(store, mount):
    answer = mount.directory / "the answer.json"
    (mount.aws / "config").write_text(
        "[ profile  'other' ] ; unused\ncredential_process = false\n"
        '[profile "two words"]  # the one\nregion = "us-east-1" # quoted\n'
        f'credential_process = cat "{answer}" ; a comment\n'
    )
    assert "run the command by hand" in mount.refusal("profile=other")
    answer.write_text(json.dumps(session("first") | {"Version": 2}))
    assert "Version other than 1" in mount.refusal("profile=two words")
    answer.write_text(json.dumps(session("first", 2) | {"Version": 1}))
    mount.start("profile=two words", "freshness=0")
    answer.write_text(json.dumps(session("second") | {"Version": 1}))
    wait_until(lambda: not (mount.mnt / "absent").exists() and store.tokens[-1] == "second")
    assert set(store.tokens) == {"first", "second"}

    # All of these are on their way when the token is refused.
    names = [f"file{number}" for number in range(8)]
    for name in names:
        (mount.mnt / f"dir-{name}").mkdir()
        write_synced(mount.mnt / f"dir-{name}" / name, name.encode())
    answer.write_text(json.dumps(session("third") | {"Version": 1}))
    together = threading.Barrier(len(names), timeout=60)

    def refuse(_, target, headers, __):
        if headers["X-Amz-Security-Token"] == "second" and re.search(r"/file\d", target):
            together.wait()
            return error_reply(400, "ExpiredToken")

    store.answers = refuse
    with ThreadPoolExecutor(len(names)) as pool:
        read = pool.map(lambda name: (mount.mnt / f"dir-{name}" / name).read_text(), names)
        assert list(read) == names
    assert mount.log.read_text().count("using the new credentials") == 2


def test_a_web_identity_is_exchanged_at_the_store(store, mount):
    forms = []

    def exchange(method, target, _, body):
        if (method, target) != ("POST", "/"):
            return None
        forms.append({name: it[0] for name, it in parse_qs(body.decode()).items()})
        if forms[-1]["WebIdentityToken"] != "a.good+token":
            return (
                400,
                {},
                b"<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>",
            )
        fields = "".join(f"<{name}>{it}</{name}>" for name, it in session("exchanged").items())
        call = "AssumeRoleWithWebIdentity"
        result = f"<{call}Result><Credentials>{fields}</Credentials></{call}Result>"
        return 200, {}, f"<{call}Response>{result}</{call}Response>".encode()

    store.answers = exchange
    token = mount.aws / "token"
    token.write_text("stale")
    (mount.aws / "config").write_text(
        "[default]\nweb_identity_token_file = ~/.aws/token\nrole_arn = arn:one\n"
    )
    assert "InvalidIdentityToken" in mount.refusal()
    token.write_text("a.good+token\r\n")
    mount.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:two"}
    write_synced(mount.start().mnt / "file", b"bytes")
    assert [form["RoleArn"] for form in forms] == ["arn:one", "arn:two"]
    assert store.tokens[-1] == "exchanged"


def test_the_role_of_the_instance_is_used_only_when_told(store, mount):
    roles = "/latest/meta-data/iam/security-credentials/"

    def metadata_service(method, target, headers, _):
        if (method, target) == ("PUT", "/latest/api/token"):
            return 200, {}, b"pass"
        if target.startswith(roles) and headers.get("X-aws-ec2-metadata-token") != "pass":
            return 401, {}, b""
        found = session("") | {"Token": "of-the-role"}
        body = {roles: "the-role\n", roles + "the-role": json.dumps(found)}.get(target)
        return body and (200, {}, body.encode())

    store.answers = metadata_service
    mount.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = store.url
    assert "no credentials" in mount.refusal()
    assert "leave one out" in mount.refusal("instance_role", "profile=work")
    assert store.requests == []
    write_synced(mount.start("instance_role").mnt / "file", b"bytes")
    assert store.tokens[-1] == "of-the-role"

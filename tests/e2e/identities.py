"""What the tests of identities and of site administration share."""

import datetime
import json
import os
import urllib.error
import urllib.request

import boto3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

SECRET = "secret-of-a-user"
# MinIO takes none that is over a year away.
EXPIRY = str(datetime.date.today() + datetime.timedelta(days=100))


def admin(lab, *arguments, **options):
    """The JSON documents that `mc admin` prints."""
    output = lab.mc("--json", "admin", *arguments, **options).stdout
    decoder, documents = json.JSONDecoder(), []
    while output := output.lstrip():
        document, end = decoder.raw_decode(output)
        documents.append(document)
        output = output[end:]
    return documents


def refusal(lab, *arguments, **options):
    """What `mc` says of a command that must fail."""
    result = lab.mc(*arguments, check=False, **options)
    assert result.returncode != 0, result.stdout
    return " ".join((result.stdout + result.stderr).split())


def alias_of(server, key, secret=SECRET):
    """The environment in which the alias "me" is that key on that server."""
    return {"MC_HOST_me": server.alias(key, secret)}


def statement(effect, action, resource=None, **more):
    resources = {"Resource": [f"arn:aws:s3:::{resource}"]} if resource else {}
    return {"Effect": effect, "Action": action.split(), **resources, **more}


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def policy_file(lab, *statements):
    path = lab.directory / "policy.json"
    path.write_text(policy(*statements))
    return path


def add_user(lab, server, name, *statements):
    """With a policy of the same name, if there are statements. Returns its S3 client."""
    admin(lab, "user", "add", server.name, name, SECRET)
    if statements:
        admin(lab, "policy", "create", server.name, name, policy_file(lab, *statements))
        admin(lab, "policy", "attach", server.name, name, "--user", name)
    return server.s3(name, SECRET)


def add_service_account(lab, server, user, key, *flags, **options):
    keys = ["--access-key", key, "--secret-key", SECRET]
    admin(lab, "user", "svcacct", "add", server, user, *keys, *flags, **options)


def outcome(call, **arguments):
    """Either "ok" or the code of the error."""
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return "ok"


def client_for(server, service, key, secret=SECRET, token=None):
    """A boto3 client that may have a session token, and that sends whatever it is given."""
    config = Config(
        signature_version="s3v4" if service == "s3" else "v4",
        retries={"total_max_attempts": 1},
        proxies={},
        parameter_validation=False,
    )
    keys = {"aws_access_key_id": key, "aws_secret_access_key": secret, "aws_session_token": token}
    where = {"endpoint_url": server.url, "verify": os.environ.get("SSL_CERT_FILE")}
    return boto3.client(service, "us-east-1", config=config, **where, **keys)


def assume_role(server, *keys, **parameters):
    """The access key, secret key and session token that STS gives to a caller with these keys."""
    role = {"RoleArn": "arn:xlfs:iam:::role/unused", "RoleSessionName": "test"}
    made = client_for(server, "sts", *keys).assume_role(**role, **parameters)["Credentials"]
    return made["AccessKeyId"], made["SecretAccessKey"], made["SessionToken"]


def rights(server, key, bucket="bkt", name="file"):
    """Of "r" and "w", what a key may do to an object; None if the key is not valid."""
    s3 = server.s3(key, SECRET)
    read = outcome(s3.get_object, Bucket=bucket, Key=name)
    if read == "InvalidAccessKeyId":
        return None
    # MinIO may be closing the connection on which it has refused a request.
    written = outcome(server.s3(key, SECRET).put_object, Bucket=bucket, Key=name, Body=b"")
    return ("r" if read in ("ok", "NoSuchKey") else "") + ("w" if written == "ok" else "")


def request(server, method, path, key=None, secret=SECRET, body=None):
    """The status and body of the reply. Without a key it is anonymous."""
    prepared = AWSRequest(method, server.url + path, data=body)
    if key:
        S3SigV4Auth(Credentials(key, secret), "s3", "us-east-1").add_auth(prepared)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    plain = urllib.request.Request(prepared.url, body, dict(prepared.headers), method=method)
    try:
        with direct.open(plain, timeout=60) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def populate(lab, server):
    """Makes one identity of every sort, and a public folder in the bucket "bkt"."""
    name = server.name
    for key in ("file", "no", "public/file"):
        server.s3().put_object(Bucket="bkt", Key=key, Body=b"")
    allow, deny = statement("Allow", "s3:*", "bkt/*"), statement("Deny", "s3:PutObject", "bkt/no")
    add_user(lab, server, "ann", allow, deny)
    for user in ("bob", "off"):
        add_user(lab, server, user)
    admin(lab, "user", "disable", name, "off")
    admin(lab, "group", "add", name, "staff", "bob", "off")
    admin(lab, "policy", "attach", name, "readonly", "--group", "staff")
    reading = policy_file(lab, statement("Allow", "s3:GetObject", "*"))
    expiry = ["--expiry", EXPIRY]
    add_service_account(lab, name, "ann", "reader", "--policy", reading, *expiry)
    add_service_account(lab, name, "ann", "paused")
    admin(lab, "user", "svcacct", "disable", name, "paused")
    lab.mc("anonymous", "set", "download", f"{name}/bkt/public/")


POPULATED = {"ann": "rw", "bob": "r", "off": None, "reader": "r", "paused": None}
POPULATED |= {"ann's denial": "r", "anonymous": [200, 403]}


def population(server):
    """What is in force of all that populate() makes, to compare with POPULATED."""
    anonymous = [request(server, "GET", f"/bkt/{key}")[0] for key in ("public/file", "file")]
    found = {key: rights(server, key) for key in ("ann", "bob", "off", "reader", "paused")}
    return found | {"ann's denial": rights(server, "ann", name="no"), "anonymous": anonymous}


def configure(lab, server):
    """Gives "bkt", which has object lock, the other settings that MinIO replicates."""
    bucket = f"{server.name}/bkt"
    lab.mc("tag", "set", bucket, "owner=ann")
    lab.mc("quota", "set", bucket, "--size", "1GiB")
    lab.mc("retention", "set", "--default", "governance", "1d", bucket)


def settings(lab, server):
    """Those of "bkt". What is unset is None."""

    def read(call, field):
        try:
            return call(Bucket="bkt")[field]
        except ClientError:
            return None

    s3 = server.s3()
    quota = lab.mc("quota", "info", "--json", f"{server.name}/bkt", check=False).stdout
    return {
        "tags": read(s3.get_bucket_tagging, "TagSet"),
        "lock": (read(s3.get_object_lock_configuration, "ObjectLockConfiguration") or {}).get(
            "Rule"
        ),
        "expiry": [
            rule["Expiration"]
            for rule in read(s3.get_bucket_lifecycle_configuration, "Rules") or []
        ]
        or None,
        "quota": json.loads(quota).get("quota") or None,
    }

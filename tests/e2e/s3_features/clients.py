"""Clients of a site or of MinIO, and the calls that many tests make with them."""

import uuid

import boto3
from botocore.config import Config

from harness import ROOT_PASSWORD, ROOT_USER
from identities import policy, statement
from s3_wire import Wire


def new_bucket(server, versioned=False):
    """Gives the client, and the arguments that name the bucket."""
    s3, where = server.s3(), {"Bucket": f"b-{uuid.uuid4().hex[:12]}"}
    s3.create_bucket(**where)
    if versioned:
        s3.put_bucket_versioning(**where, VersioningConfiguration={"Status": "Enabled"})
    return s3, where


def as_it_comes(server, key=ROOT_USER, secret=ROOT_PASSWORD, token=None):
    """boto3 with only an endpoint and keys, which presigns with SigV2."""
    session = boto3.Session(key, secret, token)
    return session.client("s3", endpoint_url=server.url, config=Config(proxies={}))


def wire(server):
    return Wire(server.port, is_secure=True)


def read(s3, where, key, **more):
    return s3.get_object(**where, Key=key, **more)["Body"].read()


def keys_in(s3, where):
    return [entry["Key"] for entry in s3.list_objects_v2(**where).get("Contents", [])]


def open_to_all(s3, where, actions="s3:GetObject", **more):
    grant = statement("Allow", actions, where["Bucket"] + "/*", Principal="*", **more)
    s3.put_bucket_policy(**where, Policy=policy(grant))


def is_on_each_drive(server, where, key_count):
    found = (list((drive / where["Bucket"]).rglob("xl.meta")) for drive in server.drives)
    return all(len(files) == key_count for files in found)

"""Each real client, with its default settings, on a real tree with odd names."""

import json
import shutil

import pytest

from harness import REAL_TREE, ROOT_PASSWORD, ROOT_USER, random_bytes, run, snapshot, tool
from s3_wire import MIB

ODD_NAMES = ["a b", "a+b", "100%", "q=1&y#z", "<>'\"", "ünï/日本語", "~,;:@$!", "(a)[b]", ".hidden"]

BOTO3 = """
import pathlib, sys, boto3
s3 = boto3.client("s3", endpoint_url=sys.argv[1])
action, root = sys.argv[2], pathlib.Path(sys.argv[3])
pages = s3.get_paginator("list_objects_v2").paginate(Bucket="bkt", Prefix="tree/")
stored = {it["Key"][len("tree/"):]: it["Size"] for p in pages for it in p.get("Contents", [])}
if action == "sync":
    local = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
    for name, path in local.items():
        if stored.get(name) != path.stat().st_size:
            s3.upload_file(path, "bkt", f"tree/{name}")
    for name in stored.keys() - local.keys():
        s3.delete_object(Bucket="bkt", Key=f"tree/{name}")
elif action == "fetch":
    for name in stored:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        s3.download_file("bkt", f"tree/{name}", root / name)
elif action == "list":
    print(*stored, sep="\\n")
else:
    s3.delete_objects(Bucket="bkt", Delete={"Objects": [{"Key": f"tree/{n}"} for n in stored]})
"""


class Client:
    """`upload` copies a directory to bkt/tree, `sync` makes that equal to it, `fetch` copies it
    back, `names` lists it and `delete` removes it."""

    def __init__(self, lab, site):
        self.lab = lab
        self.url = site.url
        self.env = {
            "HOME": lab.directory,
            "AWS_ACCESS_KEY_ID": ROOT_USER,
            "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
        }


class Mc(Client):
    def upload(self, tree):
        self.lab.mc("cp", "-r", f"{tree}/", "a/bkt/tree")

    def sync(self, tree):
        self.lab.mc("mirror", "--overwrite", "--remove", tree, "a/bkt/tree")
        assert self.lab.mc("diff", tree, "a/bkt/tree").stdout == ""

    def fetch(self, target):
        self.lab.mc("cp", "-r", "a/bkt/tree/", target)

    def names(self):
        lines = self.lab.mc("ls", "-r", "--json", "a/bkt/tree/").stdout.splitlines()
        return [json.loads(line)["key"] for line in lines]

    def delete(self):
        self.lab.mc("rm", "-r", "--force", "a/bkt/tree")


class Aws(Client):
    def s3(self, *arguments):
        return run(tool("aws"), "--endpoint-url", self.url, "s3", *arguments, env=self.env).stdout

    def upload(self, tree):
        self.s3("cp", "--recursive", tree, "s3://bkt/tree")

    def sync(self, tree):
        self.s3("sync", "--delete", tree, "s3://bkt/tree")

    def fetch(self, target):
        self.s3("cp", "--recursive", "s3://bkt/tree", "s3://bkt/moved")
        self.s3("mv", "--recursive", "s3://bkt/moved", target)

    def names(self):
        lines = self.s3("ls", "--recursive", "s3://bkt/tree/").splitlines()
        return [line.split(" tree/", 1)[1] for line in lines]

    def delete(self):
        self.s3("rm", "--recursive", "s3://bkt/tree")


class Boto3(Client):
    def script(self, action, path=""):
        return run(tool("python3"), "-c", BOTO3, self.url, action, path, env=self.env).stdout

    def sync(self, tree):
        self.script("sync", tree)

    upload = sync

    def fetch(self, target):
        self.script("fetch", target)

    def names(self):
        return self.script("list").splitlines()

    def delete(self):
        self.script("delete")


class Rclone(Client):
    def rclone(self, *arguments):
        remote = {"TYPE": "s3", "PROVIDER": "Other", "ENV_AUTH": "true", "ENDPOINT": self.url}
        remote |= {"REGION": "us-east-1"}
        env = self.env | {f"RCLONE_CONFIG_A_{name}": value for name, value in remote.items()}
        # Its retries would hide an error.
        return run(tool("rclone"), "--retries=1", *arguments, env=env).stdout

    def upload(self, tree):
        self.rclone("copy", tree, "a:bkt/tree")

    def sync(self, tree):
        self.rclone("sync", tree, "a:bkt/tree")
        self.rclone("check", tree, "a:bkt/tree")

    def fetch(self, target):
        self.rclone("copy", "a:bkt/tree", target)

    def names(self):
        return self.rclone("lsf", "-R", "--files-only", "a:bkt/tree").splitlines()

    def delete(self):
        self.rclone("purge", "a:bkt/tree")


class S5cmd(Client):
    def s5cmd(self, *arguments):
        return run(tool("s5cmd"), "--endpoint-url", self.url, *arguments, env=self.env).stdout

    def upload(self, tree):
        self.s5cmd("cp", f"{tree}/", "s3://bkt/tree/")

    def sync(self, tree):
        self.s5cmd("sync", "--delete", f"{tree}/", "s3://bkt/tree/")

    def fetch(self, target):
        self.s5cmd("cp", "s3://bkt/tree/*", f"{target}/")

    def names(self):
        lines = self.s5cmd("--json", "ls", "s3://bkt/tree/*").splitlines()
        return [json.loads(line)["key"].removeprefix("s3://bkt/tree/") for line in lines]

    def delete(self):
        self.s5cmd("rm", "s3://bkt/tree/*")


def contents(root):
    return {path: digest for path, (_, digest) in snapshot(root).items() if digest}


@pytest.mark.time_limit(300)
@pytest.mark.parametrize("kind", [Mc, Aws, Boto3, Rclone, S5cmd], ids=lambda it: it.__name__)
def test_a_client_copies_syncs_lists_and_deletes_a_tree(lab, site, kind):
    tree = lab.directory / "tree"
    shutil.copytree(min(REAL_TREE.glob("netfilter"), default=REAL_TREE), tree)
    (tree / "ünï").mkdir()
    for name in ODD_NAMES:
        (tree / name).write_text(name)
    (tree / "empty").touch()
    (tree / "stale").write_text("stale")
    # Over the size at which mc, the AWS CLI and boto3 upload in parts.
    (tree / "large").write_bytes(random_bytes(17 * MIB + 1))
    bucket = site.bucket("bkt")
    client = kind(lab, site)

    client.upload(tree)
    assert contents(bucket / "tree") == contents(tree)

    (tree / "stale").unlink()
    (tree / "a b").write_text("changed")
    (tree / "ünï/new").write_text("new")
    client.sync(tree)
    assert sorted(client.names()) == sorted(contents(tree))
    client.fetch(lab.directory / "back")
    assert contents(lab.directory / "back") == contents(tree)

    client.delete()
    assert list(bucket.iterdir()) == []

"""A store that takes backups, for the tests of `xlfs backup`."""

import json

from groups import report
from harness import ROOT_PASSWORD, ROOT_USER, XLFS, run

KEY = {"AWS_ACCESS_KEY_ID": ROOT_USER, "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD}


class Vault:
    """The versioned bucket "vault" of a running server, with one backup below `prefix`."""

    def __init__(self, server, prefix="a", is_new=True):
        self.server = server
        self.s3 = server.s3()
        self.prefix = prefix
        self.url = f"{server.peer_url}/vault/{prefix}"
        self._restores = 0
        if is_new:
            self.s3.create_bucket(Bucket="vault", ObjectLockEnabledForBucket=True)

    def add(self, site, *flags, key=KEY, **options):
        words = ["backup", "add", site.address, "vault", self.url, *flags]
        return site.xlfs(*words, env=key, **options)

    @staticmethod
    def store(site, name):
        """Takes a snapshot and waits for its backup. Gives the bytes that this sent."""
        before = Vault.state(site)["sent_bytes"]
        site.xlfs("snapshot", "create", site.address, name)
        site.xlfs("backup", "run", site.address, "vault")
        assert Vault.state(site)["snapshot"] == name
        return Vault.state(site)["sent_bytes"] - before

    @staticmethod
    def state(site):
        return report(site, "backup", "list")["backups"][0]

    def command(self, verb, *arguments, env=None, **options):
        """Runs a command that takes the URL, with nothing but the store's key."""
        return run(XLFS, "backup", verb, self.url, *arguments, env=KEY | (env or {}), **options)

    def json(self, verb, *arguments, **options):
        return json.loads(self.command(verb, *arguments, "--json", **options).stdout)

    def names(self):
        return [one["name"] for one in self.json("list")["snapshots"]]

    def restore(self, *flags, **options):
        """Gives a new directory with the backup's tree."""
        self._restores += 1
        directory = self.server.lab.directory / f"restored-{self.prefix}-{self._restores}"
        self.command("restore", directory, *flags, **options)
        return directory

    def versions(self, below=""):
        """Of each key the newest first."""
        pages = self.s3.get_paginator("list_object_versions")
        found = pages.paginate(Bucket="vault", Prefix=f"{self.prefix}/{below}")
        return [version for page in found for version in page.get("Versions", [])]

    def read(self, key):
        return self.s3.get_object(Bucket="vault", Key=f"{self.prefix}/{key}")["Body"].read()

    def destroy(self, version):
        self.s3.delete_object(Bucket="vault", Key=version["Key"], VersionId=version["VersionId"])

"""Programs, S3 clients and a peer all change the same few names at once."""

import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import snapshot

CALLS = int(os.environ.get("XLFS_CONTENTION_CALLS", "500"))
# What losing a race to another writer may look like.
RACES = {errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.ESTALE, errno.EINVAL}


def content(chance):
    """One repeated byte, so that a mix of two writes shows."""
    return bytes([chance.randrange(256)]) * chance.choice([1, 5000, 300_000])


def key(chance):
    return f"{chance.choice(['d1', 'd2', 'd1/sub'])}/f{chance.randrange(4)}"


def use_mount(root, seed):
    chance = random.Random(seed)

    def replace(path):
        scratch = path.with_name(f"new-{seed}")
        with open(scratch, "xb") as file:
            file.write(content(chance))
        scratch.rename(path)

    def read(path):
        assert len(set(path.read_bytes())) <= 1

    actions = [
        lambda path: path.parent.mkdir(parents=True, exist_ok=True),
        lambda path: path.with_name(f"new-{seed}").unlink(),
        replace,
        replace,
        read,
        read,
        lambda path: path.unlink(),
        lambda path: path.chmod(0o600 | chance.randrange(8)),
        lambda path: os.link(path, root / key(chance)),
        lambda path: os.listdir(path.parent),
        lambda path: path.parent.rmdir(),
        lambda path: path.parent.rename(
            root / chance.choice(["d1", "d2", f"old{chance.random()}"])
        ),
    ]
    for _ in range(CALLS):
        try:
            chance.choice(actions)(root / key(chance))
        except OSError as error:
            if error.errno not in RACES:
                raise


def use_s3(s3, seed):
    chance = random.Random(seed)
    for _ in range(CALLS // 5):
        s3.put_object(Bucket="bucket", Key=key(chance), Body=content(chance))
        s3.delete_object(Bucket="bucket", Key=key(chance))
        s3.list_objects_v2(Bucket="bucket", Prefix="d1/")


@pytest.mark.time_limit(60 + CALLS / 5)
def test_both_mounts_end_up_showing_what_their_drives_hold(pair):
    a, b = pair
    a.bucket()
    a.sync(peers=True)
    roots = [site.mnt / "bucket" for site in pair]
    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(use_mount, roots[seed // 2], seed) for seed in range(3)]
        jobs += [pool.submit(use_s3, site.s3(), site.name) for site in pair]
    for job in jobs:
        job.result()
    for site in (a, b, a):
        site.sync(peers=True)

    cached = [snapshot(root) for root in roots]
    assert cached[0]
    for site, root, before in zip(pair, roots, cached, strict=True):
        site.restart()
        assert snapshot(root) == before
    files = [{path: it for path, it in tree.items() if it[1]} for tree in cached]
    assert files[0] == files[1]

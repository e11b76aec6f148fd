"""Random calls go to the mount and to a plain directory, and the two must agree.

XLFS_MODEL_OPERATIONS sets the length of the runs, and XLFS_MODEL_SEED the seed.
"""

import json
import mmap
import os
import shutil
import stat

import pytest

from harness import REAL_TREE, assert_same_tree, slow, wait_until
from harness.stores import MinioCluster
from model import Model, identities, image
from remote_mounts import RemoteMount

OPERATIONS = int(os.environ.get("XLFS_MODEL_OPERATIONS", "6000"))
SEED = int(os.environ.get("XLFS_MODEL_SEED", "1"))


def exercise(model, daemon, operations, midway=None):
    """Makes the calls in rounds, and ends each with a sync, a kill or a remount of `daemon`."""
    mounted = model.roots[1]
    done = 0
    rounds = 0
    while done < operations:
        longest = min(700, operations // 4)
        for _ in range(min(model.random.randrange(50, longest), operations - done)):
            model.step()
            done += 1
            if midway and done == operations // 2:
                midway()
        rounds += 1
        # Mostly only a cut, so that calls also meet files that are open across one.
        ending = model.random.choice(["sync", "sync", "kill", "kill", "remount"])
        if ending == "sync":
            daemon.sync()
            continue
        # The files that are held stay open, and the next calls go on with them.
        daemon.kill_server() if rounds % 2 else daemon.xlfs("restart", daemon.mnt)
        for _ in range(30):
            model.step()
        model.close()
        paths = list(image(model.roots[0]))
        # Asked of only a few, so that most of the tree is not in the daemon's memory.
        before = identities(mounted, paths[:: 1 + len(paths) // 10])
        daemon.kill() if ending == "kill" else daemon.stop()
        daemon.start()
        assert identities(mounted, before) == before, f"after {done} calls and a {ending}"
        model.entries = len(paths)
        if rounds % 2:
            model.compare()

    model.close()
    daemon.restart()
    assert len(model.compare()) > 5
    assert model.successes > operations / 3
    print(f"{done} calls, {model.successes} of them successful, in {rounds} rounds")


@pytest.fixture
def plain(lab):
    (lab.directory / "plain").mkdir()
    return lab.directory / "plain"


@pytest.mark.time_limit(120 + OPERATIONS / 100)
@pytest.mark.parametrize("options", [[], ["history=1d"]], ids=["unversioned", "versioned"])
def test_the_mount_agrees_with_a_plain_directory(lab, plain, options):
    site = lab.site(options=options, listen=False).start()
    exercise(Model(f"{SEED}{options}", plain, site.bucket()), site, OPERATIONS)
    check_usage(site)


def kept_usage(site):
    """All that the site says of its usage, or None while it is counting."""
    buckets = (site.status()["usage"] or {}).get("buckets")
    command = ["usage", site.mnt / "bucket", "--json", "--by"]
    return buckets and [buckets] + [
        json.loads(site.xlfs(*command, by).stdout) for by in ("user", "group", "directory")
    ]


def check_usage(site):
    """The usage that was kept up must be what a walk of the mount, and a new count, find."""
    site.sync()
    kept = kept_usage(site)
    statuses = [path.lstat() for path in (site.mnt / "bucket").rglob("*")]
    directories = sum(stat.S_ISDIR(it.st_mode) for it in statuses)
    files = len({it.st_ino for it in statuses}) - directories
    assert (kept[1]["total"]["files"], kept[1]["total"]["directories"]) == (files, directories)

    # A stop folds patches, which changes what they take.
    site.restart()
    kept = kept_usage(site)
    site.stop()
    saved = [path for drive in site.drives for path in drive.glob(".xlfs.sys/**/usage")]
    assert saved
    for path in saved:
        shutil.rmtree(path)
    site.start()
    assert wait_until(lambda: kept_usage(site), "the count") == kept


# The kernel's numbers for the operations that change something, or open or close a file.
CHANGES = {
    **{"setattr": 4, "symlink": 6, "mknod": 8, "mkdir": 9, "unlink": 10, "rmdir": 11, "rename": 12},
    **{"link": 13, "open": 14, "write": 16, "release": 18, "setxattr": 21, "removexattr": 24},
    **{"create": 35, "fallocate": 43, "rename2": 45, "copy_file_range": 47, "tmpfile": 51},
}


@pytest.mark.time_limit(900)
@pytest.mark.parametrize("stride", [9, pytest.param(1, marks=slow)])
def test_the_serving_process_is_killed_at_every_step_of_a_request(lab, plain, stride):
    """See tests/support/crash_points.cc. The quick run takes only every ninth step."""
    (lab.directory / "plan").write_bytes(bytes(4096))
    site = lab.site("a").preload("crash_points", CRASH_POINTS=lab.directory / "plan").start()
    peer = lab.site("b").start()
    site.add_peer(peer)
    model = Model(f"{SEED}steps", plain, site.bucket())
    with open(lab.directory / "plan", "r+b") as file:
        plan = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")
    for operation in range(64):
        plan[1 + 3 * operation] = (SEED + operation) % stride
    plan[0] = stride
    calls = 0
    while calls < 500 or not all(plan[3 + 3 * operation] for operation in CHANGES.values()):
        model.step()
        calls += 1
        if calls % 250 == 0:
            model.compare()
    plan[0] = 0
    print(f"{sum(plan[2:194:3])} kills in {calls} calls")
    assert sum(plan[2:194:3]) > 200 / stride

    model.close()
    model.compare()
    site.sync(peers=True)
    assert image(os.fsencode(peer.mnt / "bucket")) == image(model.roots[0])
    for one in (site, peer):
        check_usage(one)
    model.compare()


@pytest.mark.time_limit(120 + OPERATIONS / 20)
def test_a_remote_mount_of_a_site_agrees_with_a_plain_directory(lab, plain):
    site = lab.site().start()
    mount = RemoteMount(lab, [site.url], options=["bucket=bucket"]).start()
    exercise(Model(f"{SEED}site", plain, mount.mnt), mount, OPERATIONS // 3)
    mount.stop()
    assert image(os.fsencode(site.mnt / "bucket")) == image(os.fsencode(plain))
    check_usage(site)


@pytest.mark.time_limit(120 + OPERATIONS / 20)
def test_a_remote_mount_agrees_with_a_plain_directory_as_its_answers_expire(lab, plain):
    mount = RemoteMount(lab, [lab.minio().start().url])
    mount.options.append("freshness=500ms")
    model = Model(f"{SEED}expiry", plain, mount.start().mnt, is_plain_s3=True)
    exercise(model, mount, OPERATIONS // 5)


@pytest.mark.time_limit(400 + OPERATIONS / 20)
@pytest.mark.parametrize("while_writing", [False, True], ids=["idle", "writing"])
def test_a_remote_mount_of_a_minio_cluster_outlasts_a_node(lab, plain, while_writing):
    """The node that dies is the one that the mount talks to."""
    if while_writing and not os.environ.get("XLFS_TEST_SLOW"):
        pytest.skip("MinIO takes minutes to give up a dead node's locks; set XLFS_TEST_SLOW=1")
    cluster = MinioCluster(lab).start()
    mount = RemoteMount(lab, cluster.urls)
    mount.options.append("outage_wait=5m")
    (mount.start().mnt / "model").mkdir()
    model = Model(f"{SEED}cluster", plain, mount.mnt / "model", is_plain_s3=True)

    def lose_a_node_and_copy_a_tree():
        # With a node down, MinIO may leave a deleted object's xl.meta.bkp behind. It then goes on
        # listing the directories above it, which no client can remove.
        model.left_out |= {"remove", "rename", "rename over", "no replace", "exchange"}
        mount.sync()
        before = mount.traffic()
        if not while_writing:
            cluster.kill(before["url"])
        command = ["rsync", "-a", f"{REAL_TREE}/", mount.mnt / "tree"]
        rsync = lab.spawn(*command, log=mount.directory / "rsync.log")
        if while_writing:
            wait_until(lambda: mount.requests() > before["requests"] + 100, "the upload to begin")
            cluster.kill(before["url"])
        assert rsync.wait() == 0
        mount.sync(timeout=300)

    exercise(model, mount, OPERATIONS // 5, lose_a_node_and_copy_a_tree)
    assert_same_tree(REAL_TREE, mount.mnt / "tree")

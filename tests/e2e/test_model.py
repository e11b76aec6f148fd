"""Random calls go to the mount and to a plain directory, and the two must agree.

XLFS_MODEL_OPERATIONS sets the length of the runs, and XLFS_MODEL_SEED the seed.
"""

import contextlib
import ctypes
import errno
import hashlib
import json
import mmap
import os
import random
import shutil
import stat

import pytest

from harness import REAL_TREE, assert_same_tree, slow, wait_until
from remote_mounts import MinioCluster, RemoteMount

OPERATIONS = int(os.environ.get("XLFS_MODEL_OPERATIONS", "6000"))
SEED = int(os.environ.get("XLFS_MODEL_SEED", "1"))
NAMES = [b"a", b"b", b"c", b"d", b"e", b".hidden", b"xl.meta", b"caf\xe9", b".. ", b"n" * 250]
MAX_ENTRIES = 150
MAX_DEPTH = 7
MIB = 1 << 20

libc = ctypes.CDLL(None, use_errno=True)


def call(function, *arguments):
    if function(*arguments) != 0:
        raise OSError(ctypes.get_errno(), "")


def rename2(old, new, flags):
    call(libc.renameat2, -100, old, -100, new, flags)


def fallocate(fd, mode, offset, length):
    call(libc.fallocate, fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length))


@contextlib.contextmanager
def opened(path, flags):
    fd = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
    try:
        yield fd
    finally:
        os.close(fd)


def describe(path):
    """What must be the same on both sides. Times are compared only after utime has set them."""
    status = os.lstat(path)
    facts = [stat.filemode(status.st_mode), status.st_uid, status.st_gid]
    facts.append(status.st_mtime_ns if status.st_mtime < 1e9 else None)
    if not stat.S_ISDIR(status.st_mode):
        facts += [status.st_size, status.st_nlink]
    return facts


def image(root, path=b""):
    found = {}
    for name in os.listdir(root + path):
        child = path + b"/" + name
        full = root + child
        facts = describe(full)
        if facts[0][0] == "d":
            found |= image(root, child)
        elif facts[0][0] == "l":
            facts.append(os.readlink(full))
        elif facts[0][0] == "-":
            with open(full, "rb") as file:
                facts.append(hashlib.file_digest(file, "sha1").hexdigest())
        xattrs = os.listxattr(full, follow_symlinks=False)
        facts.append({key: os.getxattr(full, key, follow_symlinks=False) for key in xattrs})
        assert child not in found, "listed twice"
        found[child] = facts
    return found


def identities(root, paths):
    """What only the mount can say, and must say again after a restart."""
    statuses = {path: os.lstat(root + path) for path in paths}
    return {path: (it.st_ino, it.st_mtime_ns, it.st_ctime_ns) for path, it in statuses.items()}


class Model:
    def __init__(self, seed, plain, mounted, is_remote=False):
        """A remote store refuses hard links, and the paths that the longest name would make."""
        self.random = random.Random(seed)
        self.is_remote = is_remote
        self.roots = [os.fsencode(plain), os.fsencode(mounted)]
        self.noise = self.random.randbytes(24 * MIB)
        self.held = []
        self.entries = 0
        self.successes = 0
        self.left_out = {"link"} if is_remote else set()

    def both(self, what, action):
        """`action` gets a root and the side's index."""
        outcomes = []
        for side, root in enumerate(self.roots):
            try:
                outcomes.append(("ok", action(root, side)))
            except OSError as error:
                outcomes.append(("error", errno.errorcode[error.errno]))
        assert outcomes[1] == outcomes[0], what
        self.successes += outcomes[0][0] == "ok"

    def existing(self):
        path = b""
        while names := sorted(os.listdir(self.roots[0] + path)):
            path += b"/" + self.random.choice(names)
            if not self.is_directory(path) or self.random.random() < 0.3:
                break
        return path or b"/a"

    def is_directory(self, path):
        try:
            return stat.S_ISDIR(os.lstat(self.roots[0] + path).st_mode)
        except OSError:
            return False

    def fresh(self):
        path = self.existing()
        if not self.is_directory(path) or path.count(b"/") >= MAX_DEPTH:
            path = os.path.dirname(path).rstrip(b"/")
        return path + b"/" + self.random.choice(NAMES)[: 80 if self.is_remote else None]

    def size(self):
        limit = self.random.choices([100, 20_000, 3 * MIB, 20 * MIB], [400, 600, 4, 0.5])[0]
        return self.random.randrange(1, limit)

    def data(self):
        start = self.random.randrange(4 * MIB)
        return self.noise[start : start + self.size()]

    def file_action(self):
        """Something to do with a descriptor."""
        offset, length, data = self.size(), self.size(), self.data()
        mode = self.random.choice([0, 1, 3])
        actions = [
            lambda fd: os.pwrite(fd, data, offset),
            lambda fd: os.pwrite(fd, data, 0),
            lambda fd: os.pwrite(fd, data, os.fstat(fd).st_size),
            lambda fd: os.pread(fd, length, offset),
            lambda fd: os.ftruncate(fd, length),
            # ext4 and xlfs set the mtime in different cases, so it is set after them.
            lambda fd: (fallocate(fd, mode, offset, length), os.utime(fd)),
            lambda fd: (os.fstat(fd).st_size, os.fstat(fd).st_nlink),
        ]
        return self.random.choice(actions)

    def step(self):
        old, other, new = self.existing(), self.existing(), self.fresh()
        number = self.random.randrange(0o777)
        key = f"user.{number % 3}"
        on_file = self.file_action()
        grow = 1 if self.entries < MAX_ENTRIES else 0.1

        def use(path, flags):
            def action(root, _):
                with opened(root + path, flags) as fd:
                    return on_file(fd) if stat.S_ISREG(os.fstat(fd).st_mode) else None

            return action

        def copy(root, _):
            with opened(root + old, os.O_RDONLY) as source:
                with opened(root + new, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as target:
                    while os.copy_file_range(source, target, 1 << 30):
                        pass

        def nameless(root, _):
            with opened(root, os.O_RDWR | os.O_TMPFILE) as fd:
                on_file(fd)
                call(libc.linkat, -100, b"/proc/self/fd/%d" % fd, -100, root + new, 0x400)

        def remove(root, _):
            (os.rmdir if os.path.isdir(root + old) and number % 8 else os.unlink)(root + old)

        def chmod(root, _):
            if not os.path.islink(root + old):
                os.chmod(root + old, number | 0o700)

        unfollowed = {"follow_symlinks": False}
        steps = {
            "create": (8 * grow, use(new, os.O_RDWR | os.O_CREAT)),
            "replace": (3 * grow, use(new, os.O_RDWR | os.O_CREAT | os.O_TRUNC)),
            "use": (14, use(old, os.O_RDWR)),
            "append": (3, use(old, os.O_RDWR | os.O_APPEND)),
            "copy": (grow, copy),
            "mkdir": (5 * grow, lambda root, _: os.mkdir(root + new)),
            "symlink": (grow, lambda root, _: os.symlink(b"to/%d" % number, root + new)),
            "mkfifo": (grow / 2, lambda root, _: os.mkfifo(root + new)),
            "link": (3 * grow, lambda root, _: os.link(root + old, root + new, **unfollowed)),
            "remove": (12, remove),
            "rename": (8, lambda root, _: os.rename(root + old, root + new)),
            "rename over": (3, lambda root, _: os.rename(root + old, root + other)),
            "no replace": (1, lambda root, _: rename2(root + old, root + new, 1)),
            "exchange": (2, lambda root, _: rename2(root + old, root + other, 2)),
            "chmod": (3, chmod),
            "chown": (1, lambda root, _: os.lchown(root + old, number, number + 1)),
            "utime": (2, lambda root, _: os.utime(root + old, ns=(1, number**6), **unfollowed)),
            "setxattr": (2, lambda root, _: os.setxattr(root + old, key, b"v", **unfollowed)),
            "removexattr": (1, lambda root, _: os.removexattr(root + old, key, **unfollowed)),
            "stat": (4, lambda root, _: describe(root + new)),
            "list": (3, lambda root, _: sorted(os.listdir(root + old))),
        }
        for name in self.left_out:
            del steps[name]
        if self.random.random() < 0.02:
            steps = {"nameless": (1, nameless)}
        elif self.held:
            held = self.random.choice(self.held)
            steps["use held"] = (8, lambda _, side: on_file(held[side]))
            steps["fsync held"] = (0.2, lambda _, side: os.fsync(held[side]) if side else None)
        name = self.random.choices(list(steps), [weight for weight, _ in steps.values()])[0]
        self.both((name, old, other, new, number), steps[name][1])

        if self.random.random() < 0.03 and os.path.isfile(self.roots[0] + old):
            self.held.append([os.open(root + old, os.O_RDWR) for root in self.roots])
            self.close(keep=4)

    def close(self, keep=0):
        while len(self.held) > keep:
            for fd in self.held.pop(0):
                os.close(fd)

    def compare(self):
        expected = image(self.roots[0])
        assert image(self.roots[1]) == expected
        self.entries = len(expected)
        return list(expected)


def exercise(model, daemon, operations, midway=None, syncs_before_kill=False):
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
        if not syncs_before_kill:
            daemon.kill_server() if rounds % 2 else daemon.xlfs("restart", daemon.mnt)
        for _ in range(30):
            model.step()
        model.close()
        paths = list(image(model.roots[0]))
        # Asked of only a few, so that most of the tree is not in the daemon's memory.
        before = identities(mounted, paths[:: 1 + len(paths) // 10])
        if ending == "kill" and syncs_before_kill:
            daemon.sync()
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
    site = lab.site(mount=False).start()
    mount = RemoteMount(lab, [site.url]).start()
    exercise(Model(f"{SEED}site", plain, mount.mnt, is_remote=True), mount, OPERATIONS // 3)


@pytest.mark.time_limit(120 + OPERATIONS / 20)
def test_a_remote_mount_agrees_with_a_plain_directory_as_its_answers_expire(lab, plain):
    mount = RemoteMount(lab, [lab.minio().start().url])
    mount.options.append("freshness=500ms")
    model = Model(f"{SEED}expiry", plain, mount.start().mnt, is_remote=True)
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
    model = Model(f"{SEED}cluster", plain, mount.mnt / "model", is_remote=True)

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

    # A MinIO cluster can lose the object that a PUT was replacing when its client died.
    exercise(model, mount, OPERATIONS // 5, lose_a_node_and_copy_a_tree, syncs_before_kill=True)
    assert_same_tree(REAL_TREE, mount.mnt / "tree")

"""Makes the same random calls on a mount and on a plain directory."""

import contextlib
import ctypes
import errno
import hashlib
import os
import random
import stat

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
    def __init__(self, seed, plain, mounted, is_plain_s3=False):
        """A plain S3 store refuses hard links, and the paths that the longest name would make."""
        self.random = random.Random(seed)
        self.is_plain_s3 = is_plain_s3
        self.roots = [os.fsencode(plain), os.fsencode(mounted)]
        self.noise = self.random.randbytes(24 * MIB)
        self.held = []
        self.entries = 0
        self.successes = 0
        self.left_out = {"link"} if is_plain_s3 else set()

    def both(self, what, action):
        """`action` gets a root and the side's index."""
        outcomes = []
        for side, root in enumerate(self.roots):
            try:
                outcomes.append(("ok", action(root, side)))
            except OSError as error:
                outcomes.append(("error", errno.errorcode[error.errno]))
        assert outcomes[1] == outcomes[0], (outcomes[0], outcomes[1], what)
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
        return path + b"/" + self.random.choice(NAMES)[: 80 if self.is_plain_s3 else None]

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
        found = image(self.roots[1])
        differing = (it for it in expected | found if expected.get(it) != found.get(it))
        assert found == expected, [(it, expected.get(it), found.get(it)) for it in differing]
        self.entries = len(expected)
        return list(expected)

"""Finding programs, running them under a time limit, and waiting for conditions."""

import os
import random
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
XLFS = Path(os.environ.get("XLFS_BUILD_DIR", REPOSITORY / "build")).resolve() / "xlfs"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xlfs/tools/bin"
FROM_CONDA_FORGE = ("aws", "garage", "mc", "minio", "python3", "rclone", "s5cmd")

# Every time limit is multiplied by this.
PATIENCE = 6 if os.environ.get("XLFS_SANITIZE") else 1
CRASH_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

slow = pytest.mark.skipif(
    not os.environ.get("XLFS_TEST_SLOW"), reason="set XLFS_TEST_SLOW=1 to run it"
)

_ports_given = set()


def unavailable(reason):
    """Skips the test, except in CI, where nothing may go untested."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")


def tool(name):
    """The path of a program that the test cannot do without."""
    # Our own directory is first because `mc` is also the name of a file manager, and because only
    # its Python has a current boto3.
    directories = [TOOLS] if name in FROM_CONDA_FORGE else []
    directories += [os.environ["PATH"], "/usr/sbin", "/sbin"]
    directories += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join(map(str, directories)))
    if not found or (name == "mc" and "Midnight" in run(found, "--version").stdout):
        unavailable(f"{name} is not installed; see packaging/install-dependencies")
    return found


def environment(extra=None):
    """Ours, less the credentials and proxies of whoever runs the tests."""
    private = re.compile(
        r"(XLFS_(ROOT|PEER|KMS)|MINIO|AWS|MC|GIT)_|PG|NOTIFY_SOCKET|WATCHDOG_|(?i:.*_proxy$)"
    )
    kept = {name: value for name, value in os.environ.items() if not private.match(name)}
    # Otherwise an S3 client that misses a setting asks the cloud's metadata service for it.
    kept["AWS_EC2_METADATA_DISABLED"] = "true"
    return kept | {name: str(value) for name, value in (extra or {}).items()}


def run(*command, check=True, timeout=120, env=None, input=None, text=True, **options):
    """Runs a command to its end and captures its output. `env` adds to the environment."""
    if input is None:
        options.setdefault("stdin", subprocess.DEVNULL)
    if text:
        options["errors"] = "surrogateescape"
    result = subprocess.run(
        [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command],
        capture_output=True,
        timeout=timeout * PATIENCE,
        env=environment(env),
        input=input,
        **options,
    )
    stderr = result.stderr if text else result.stderr.decode(errors="replace")
    if CRASH_REPORT.search(stderr) or (check and result.returncode != 0):
        raise AssertionError(
            f"{result.args} ended with status {result.returncode}\n"
            f"{result.stdout[-2000:]!r}\n{stderr[-8000:]}"
        )
    return result


def wait_until(condition, what="the condition", timeout=30, interval=0.02):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout * PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(interval)
    return value


def free_port():
    """A loopback port below the ephemeral range, so it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port

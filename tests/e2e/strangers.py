"""Acting as users other than root."""

import datetime

from harness import run

OWNER, OTHER, THIRD = 1501, 1502, 1503


def as_user(uid, script, *arguments, groups=(), check=False):
    """Runs a shell script as a user whose own group has the same number."""
    command = ["sh", "-ec", script, "-", *arguments]
    return run(*command, user=uid, group=uid, extra_groups=list(groups), cwd="/", check=check)


def can_read(uid, path, **options):
    result = as_user(uid, 'if [ -d "$1" ]; then ls "$1"; else cat "$1"; fi', path, **options)
    assert result.returncode == 0 or "Permission denied" in result.stderr, result.stderr
    return result.returncode == 0


def moment(site):
    """The directory that will show the site as it is now."""
    site.sync()
    return site.mnt / ".at" / datetime.datetime.now(datetime.UTC).isoformat()

"""Runs real daemons and clients for the end-to-end tests.

Environment:
  XLFS_BUILD_DIR  where the program is; by default build/
  XLFS_TEST_DIR   where scratch directories go; by default /var/tmp
  XLFS_TEST_KEEP  if set, they are not deleted
  XLFS_TEST_TREE  the real tree to copy; by default /usr/include/linux
  XLFS_TEST_SLOW  if set, the slow tests run too
"""

from .certificates import make_certificate
from .commands import REPOSITORY, XLFS, free_port, run, slow, tool, unavailable, wait_until
from .hosts import Network, install
from .lab import Lab
from .manual import Procedure
from .postgres import Postgres
from .servers import ROOT_ENVIRONMENT, ROOT_PASSWORD, ROOT_USER, Minio, Site
from .trees import (
    REAL_TREE,
    assert_same_tree,
    errno_of,
    is_mounted,
    mount_options,
    mountpoints,
    random_bytes,
    snapshot,
    write_synced,
)

__all__ = [
    "REAL_TREE",
    "REPOSITORY",
    "ROOT_ENVIRONMENT",
    "ROOT_PASSWORD",
    "ROOT_USER",
    "XLFS",
    "Lab",
    "Minio",
    "Network",
    "Postgres",
    "Procedure",
    "Site",
    "assert_same_tree",
    "errno_of",
    "free_port",
    "install",
    "is_mounted",
    "make_certificate",
    "mount_options",
    "mountpoints",
    "random_bytes",
    "run",
    "slow",
    "snapshot",
    "tool",
    "unavailable",
    "wait_until",
    "write_synced",
]

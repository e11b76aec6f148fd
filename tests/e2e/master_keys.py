"""Master keys for the tests of encryption at rest."""

import base64

from harness import random_bytes


def master_key(name, seed=None):
    """As XLFS_KMS_SECRET_KEY takes it. The bytes follow from `seed`, by default from the name."""
    key = random_bytes(32, name if seed is None else seed)
    return f"{name}:{base64.b64encode(key).decode()}"

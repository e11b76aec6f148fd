"""The site and the MinIO that the tests of this folder share."""

import pytest

from harness import Lab
from s3_wire import MASTER_KEY
from tls_sites import site_with_tls


@pytest.fixture(scope="package")
def servers():
    with Lab(600) as lab:
        minio = lab.minio(tls=True)
        site = site_with_tls(lab, "a", minio.directory / "certs")
        for server in (site, minio):
            server.env["MINIO_KMS_SECRET_KEY"] = MASTER_KEY
        yield {"xlfs": site.start(), "minio": minio.start()}


@pytest.fixture
def site(servers):
    return servers["xlfs"]


@pytest.fixture(params=["xlfs", "minio"])
def server(servers, request):
    return servers[request.param]

"""TLS, its certificates and whom clients trust."""

import shutil
import ssl

from browsers import fetch
from harness import ROOT_PASSWORD, ROOT_USER, make_certificate, random_bytes, run, tool
from s3_wire import MIB
from tls_sites import secure_site

# Over TLS, current boto3 sends its checksum in the trailer of an unsigned aws-chunked body.
BOTO3 = """
import sys, boto3
s3 = boto3.client("s3", endpoint_url=sys.argv[1], verify=sys.argv[2])
data = bytes(range(256)) * 9000
for algorithm in ("CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"):
    sent = s3.put_object(Bucket="bkt", Key="k", Body=data, ChecksumAlgorithm=algorithm)
    got = s3.get_object(Bucket="bkt", Key="k")
    assert got["Body"].read() == data and "ContentEncoding" not in got
    assert got["Checksum" + algorithm] == sent["Checksum" + algorithm]
"""


def test_real_clients_work_over_tls_and_mistakes_are_named(lab):
    site, certs = secure_site(lab, "a")
    trust = {"SSL_CERT_FILE": certs / "public.crt"}
    data = random_bytes(17 * MIB)
    (lab.directory / "file").write_bytes(data)
    alias = {"MC_HOST_a": f"https://{ROOT_USER}:{ROOT_PASSWORD}@127.0.0.1:{site.port}"} | trust
    lab.mc("mb", "a/bkt", env=alias)
    lab.mc("cp", lab.directory / "file", "a/bkt/file", env=alias)
    assert lab.mc("cat", "a/bkt/file", env=alias, text=False).stdout == data
    keys = {"AWS_ACCESS_KEY_ID": ROOT_USER, "AWS_SECRET_ACCESS_KEY": ROOT_PASSWORD}
    keys |= {"AWS_DEFAULT_REGION": "us-east-1", "HOME": lab.directory}
    run(tool("python3"), "-c", BOTO3, site.url, certs / "public.crt", env=keys)

    plain = fetch("GET", f"http://127.0.0.1:{site.port}/minio/health/live")
    assert plain.status == 400 and b"use https://" in plain.body

    other = lab.site("b", mount=False).start()
    refusal = site.xlfs(
        "peer", "add", site.mnt, "b", f"https://127.0.0.1:{other.port}", check=False
    )
    assert "use http://" in refusal.stderr


def test_a_changed_certificate_is_served_and_a_bad_one_is_not(lab):
    site, certs = secure_site(lab, "a")

    def served():
        return ssl.get_server_certificate(("127.0.0.1", site.port))

    first = (certs / "public.crt").read_text()
    assert served() == first
    second = make_certificate(lab.directory / "next")
    shutil.copy(second, certs)
    assert served() == first
    assert "is not the key of the first certificate" in site.log.read_text()
    key = (second.parent / "private.key").read_bytes()
    (certs / "private.key").write_bytes(b"\xef\xbb\xbf" + key.replace(b"\n", b"\r\n"))
    assert served() == second.read_text()
    (certs / "public.crt").write_text("damaged")
    assert served() == second.read_text()

    site.stop()
    options = f"listen=127.0.0.1:{site.port},cache_dir={site.cache},certs_dir="
    for directory, cause in [(certs, "public.crt must hold"), (site.mnt, "holds no public.crt")]:
        refusal = site.xlfs("serve", site.pattern, "-o", f"{options}{directory}", check=False)
        assert refusal.returncode == 1 and cause in refusal.stderr


def test_peers_replicate_over_tls_once_they_trust_each_other(lab):
    (a, a_certs), (b, b_certs) = secure_site(lab, "a"), secure_site(lab, "b")
    refusal = a.xlfs("peer", "add", a.mnt, "b", b.url, check=False)
    assert refusal.returncode == 1 and "CAs/" in refusal.stderr
    shutil.copy(a_certs / "public.crt", b_certs / "CAs")
    shutil.copy(b_certs / "public.crt", a_certs / "CAs")
    a.add_peer(b)
    data = random_bytes(3 * MIB)
    (a.bucket() / "there").write_bytes(data)
    a.sync(peers=True)
    (b.mnt / "bucket/back").write_bytes((b.mnt / "bucket/there").read_bytes())
    b.sync(peers=True)
    assert (a.mnt / "bucket/back").read_bytes() == data

    # A trusted certificate for another host.
    shutil.copy(make_certificate(b_certs, "127.0.0.2"), a_certs / "CAs")
    c = lab.site("c", options=[f"certs_dir={a_certs}"]).start()
    refusal = c.xlfs("peer", "add", c.mnt, "b", b.url, check=False)
    assert "must be valid for that host" in refusal.stderr

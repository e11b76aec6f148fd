"""MinIO's environment file, and its settings, mean here what they mean there."""

import pytest

from harness import ROOT_PASSWORD, ROOT_USER, random_bytes, run, wait_until, write_synced
from master_keys import master_key

KEY = master_key("main", 0)
LOGIN = f"MINIO_ROOT_USER={ROOT_USER}\nMINIO_ROOT_PASSWORD={ROOT_PASSWORD}\n"


def site_with(lab, text):
    path = lab.directory / "minio.env"
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return lab.site(options=[f"credentials_file={path}"])


@pytest.mark.parametrize(
    "lines",
    [
        "MINIO_ROOT_PASSWORD=long-secret   # rotated in May",
        """export   MINIO_ROOT_PASSWORD="long"-'se$cret' ; export MINIO_ROOT_PASSWORD""",
        'START=long\nMINIO_ROOT_PASSWORD="${START}-$START \\"#\\$"',
        'MINIO_VOLUMES="/a \\\n /b"\nHOST=$(hostname)\nMINIO_ROOT_PASSWORD=long\\ secret#1',
    ],
)
def test_the_file_reads_as_the_shell_reads_it(lab, lines):
    text = f"# MinIO\n\nMINIO_ROOT_USER='{ROOT_USER}'\n{lines}\n"
    password = run("sh", "-c", f'{text}printf %s "$MINIO_ROOT_PASSWORD"').stdout
    site = site_with(lab, "\ufeff" + text.replace("\n", "\r\n")).start()
    assert site.s3(ROOT_USER, password).list_buckets()["Buckets"] == []


def test_its_key_encrypts_everything_when_it_says_so(lab):
    text = f'{LOGIN}MINIO_KMS_SECRET_KEY="{KEY}"\nMINIO_KMS_AUTO_ENCRYPTION=on\n'
    site = site_with(lab, text + "MINIO_STORAGE_CLASS_STANDARD=EC:1\n").start()
    secret = b"attack at dawn. " * 64
    write_synced(site.bucket() / "written", secret)
    site.s3().put_object(Bucket="bucket", Key="put", Body=secret)
    for key in ("written", "put"):
        assert site.s3().head_object(Bucket="bucket", Key=key)["ServerSideEncryption"] == "AES256"
    assert site.status()["parity"] == 1
    site.stop()
    assert run("grep", "-rl", "attack at dawn", *site.drives, check=False).stdout == ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("MINIO_KMS_AUTO_ENCRYPTION=on", "needs a master key"),
        ("MINIO_KMS_AUTO_ENCRYPTION=always", "on or off"),
        ("MINIO_KMS_KES_ENDPOINT=https://127.0.0.1:7373", "no external key server"),
        ("MINIO_POLICY_PLUGIN_URL=http://127.0.0.1:8181", "use policies"),
        ("MINIO_API_ROOT_ACCESS=off", "root's key always works"),
        ('MINIO_OPTS="--certs-dir /etc/minio/certs"', "certs_dir"),
        ("MINIO_KMS_SECRET_KEY=$(cat key)", "only a shell"),
        ("MINIO_ROOT_PASSWORD=long-se$cret", "single quotes"),
    ],
)
def test_a_protection_that_xlfs_cannot_give_is_refused(lab, line, cause):
    site = site_with(lab, f"{LOGIN}{line}\n")
    assert cause in site.refusal(f"listen=127.0.0.1:{site.port}")


def test_the_environment_counts_as_the_file_does(lab):
    site = lab.site()
    site.env["MINIO_KMS_AUTO_ENCRYPTION"] = "on"
    assert "needs a master key" in site.refusal()


def test_a_minio_peer_with_a_region_takes_and_sends_files(lab, site):
    minio = lab.minio()
    minio.env["MINIO_SITE_REGION"] = "eu-north-7"
    site.add_peer(minio.start())
    bucket = site.bucket()
    for name, size in {"small": 10, "large": 6 << 20}.items():
        (bucket / name).write_bytes(random_bytes(size))
    site.sync(peers=True, timeout=30)
    assert lab.mc("cat", "minio/bucket/large", text=False).stdout == random_bytes(6 << 20)
    lab.mc("cp", bucket / "small", "minio/bucket/theirs")
    wait_until((bucket / "theirs").exists)

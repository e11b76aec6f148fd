"""The config file: what `xlfs check` says of it, and reloading it."""

import json
import signal
import tomllib

import pytest

from harness import REPOSITORY, XLFS, run, wait_until

DRIVES = 'drives = "d{1...4}"\n'
URLS = 'urls = "http://127.0.0.1:1"\nmountpoint = "mnt"\n'


def check(directory, content):
    (directory / "site.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return run(XLFS, "check", "site.toml", cwd=directory, check=False)


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("pariti", "parity"),
        ("histroy", "history"),
        ("drive", "drives"),
        ("url", "urls"),
        ("mount_point", "mountpoint"),
        ("log-level", "log_level"),
        ("allowother", "allow_other"),
        ("credentials", "credentials_file"),
        ("listen_address", "listen"),
    ],
)
def test_an_unknown_key_names_the_file_the_line_and_the_nearest_key(tmp_path, typed, meant):
    result = check(tmp_path, f'# A comment.\n{DRIVES}\n{typed} = "x"\n')
    assert result.returncode == 1
    assert f"site.toml:4: unknown key '{typed}'; the nearest is '{meant}'" in result.stderr


@pytest.mark.parametrize(
    "source, line, words",
    [
        (DRIVES, "parity = 3", ["parity", "the most is 2"]),
        (DRIVES, 'parity = "two"', ["parity", "number"]),
        (DRIVES, 'cache_dir = " /var/cache"', ["cache_dir", "space"]),
        (DRIVES, "parity = 1.5", ["parity", "number"]),
        (DRIVES, "umask = 22", ["umask", "quotes"]),
        (DRIVES, "history = 30", ["history", "30d"]),
        (DRIVES, "history = 30d", ['key = "text"']),
        (DRIVES, 'listen = "localhost"', ["listen", "HOST:PORT"]),
        (DRIVES, 'log_level = "loud"', ["log_level", "debug, info, warning or error"]),
        (DRIVES, 'log_file = "d1/log"', ["inside drive"]),
        (DRIVES, 'allow_other = "yes"', ["allow_other", "true or false"]),
        (DRIVES, 'mountpoint = "~/files"', ["whole path"]),
        (DRIVES, 'user = "backup"', ["unknown key 'user'"]),
        (DRIVES, "ro = true", ["without a mount"]),
        (DRIVES, "[site]", ["table"]),
        (DRIVES, 'Drives = "e"', ["twice"]),
        (DRIVES, "format_version = 2", ["format_version"]),
        (DRIVES, 'urls = "http://127.0.0.1:1"', ["not both"]),
        (DRIVES, 'cache_size = "1GiB"', ["cache_size is for a URL source"]),
        (URLS, 'cache_size = "lots"', ["cache_size", "10MiB"]),
        (URLS, 'fsync = "never"', ["store or local"]),
        (URLS, 'state_dir = "mnt/state"', ["would hide"]),
        (URLS, 'certs_dir = "mnt/certs"', ["would hide"]),
        (URLS, 'ca_file = "mnt/ca.pem"', ["would hide"]),
        (URLS, "parity = 1", ["parity is for a site on drives"]),
        (URLS, 'scanner_speed = "default"', ["scanner_speed is for a site on drives"]),
    ],
)
def test_a_bad_line_is_named(tmp_path, source, line, words):
    result = check(tmp_path, f"{source}{line}\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"xlfs: site.toml:{len(source.splitlines()) + 1}: ")
    assert all(word in result.stderr for word in words), result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["site.toml"]


@pytest.mark.parametrize(
    "content, word",
    [
        ("", "no drives"),
        ("drives = []", "no drives"),
        ('drives = ["d1", "d2", "./d1"]', "twice"),
        ('drives = ["d{1...16}", "e"]', "17 drives"),
        ('urls = "http://127.0.0.1:1"', "mountpoint"),
        (URLS + 'cache_dir = "cache"\nstate_dir = "cache/state"', "inside cache_dir"),
        (DRIVES.encode("utf-16"), "save it as UTF-8"),
        (DRIVES + 'listen = ":9000"', "XLFS_ROOT_PASSWORD"),
        (DRIVES + 'kms_key_file = "absent"', "absent"),
        (DRIVES + "#" * (1 << 20), "small"),
    ],
    ids=range(10),
)
def test_a_bad_file(tmp_path, content, word):
    result = check(tmp_path, content)
    assert result.returncode == 1 and word in result.stderr


def test_a_password_in_a_url_is_refused_and_not_shown(tmp_path):
    result = check(tmp_path, 'urls = "http://me:hunter22@127.0.0.1:1"\n')
    assert "AWS_SECRET_ACCESS_KEY" in result.stderr and "hunter22" not in result.stderr


def test_the_example_is_valid_with_its_comments_switched_on(tmp_path):
    lines = (REPOSITORY / "packaging/example.toml").read_text().splitlines()
    text = "\n".join(line[1:] if line[:1] == "#" and line[1:2] != " " else line for line in lines)
    assert "listen" in tomllib.loads(text)
    (tmp_path / "credentials").write_text("XLFS_ROOT_USER=admin\nXLFS_ROOT_PASSWORD=12345678")
    assert check(tmp_path, text).stdout == "site.toml is valid\n"


def test_letter_case_and_quotes_around_a_number_do_not_matter(lab):
    site = lab.site()
    site.run_config('Parity = "1"\nBUCKET = "files"\nLog_Level = "INFO"\n')
    assert (site.status()["parity"], site.status()["bucket"]) == (1, "files")


def test_a_secret_that_all_may_read_gets_a_warning(lab):
    site = lab.site()
    keys = site.directory / "keys"
    keys.write_text("XLFS_ROOT_USER=admin\nXLFS_ROOT_PASSWORD=12345678")
    for mode, warnings in ((0o600, 0), (0o644, 1)):
        keys.chmod(mode)
        site.start(f"credentials_file={keys}").stop()
        assert site.log.read_text().count(f"{keys} holds a secret") == warnings


def test_sighup_reopens_the_log_and_applies_any_change(lab):
    site = lab.site()
    log = site.directory / "own.log"
    config = site.run_config('log_file = "own.log"\nlog_level = "error"\n')

    def reload(old, new, expected):
        log.rename(log.with_suffix(".1"))
        config.write_text(config.read_text().replace(old, new))
        site.process.send_signal(signal.SIGHUP)
        wait_until(lambda: log.exists() and expected in log.read_text(), expected)

    assert log.read_text() == ""
    reload('"error"', '"info"', "is up")
    reload("", "", "no setting has changed")
    reload("log_level", "log_levl", "not restarted")
    reload("log_levl", "parity = 1\nlog_level", "is up")
    assert "restarting to change parity" in log.read_text()
    status = json.loads(run(XLFS, "status", config, "--json").stdout)
    assert (status["keeper"]["restarts"], status["parity"]) == (2, 1)

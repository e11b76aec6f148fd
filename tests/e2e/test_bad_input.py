"""Each mistake gets one clear line and a non-zero exit, and nothing is written."""

import json
import shutil
import socket
import uuid

import pytest

from harness import ROOT_ENVIRONMENT, XLFS, is_mounted, run, snapshot


def assert_one_line(result, status, *words):
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    assert result.stderr.startswith("xlfs: ") and result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


def assert_refused(site, *words, source=None, mountpoint=None, options="", env=None, status=1):
    """In the foreground and in the background alike."""
    before = snapshot(site.directory)
    command = [XLFS, "mount", source or site.pattern, mountpoint or site.mnt]
    command += ["-o", f"cache_dir={site.cache},{options}"]
    for flags in (["-f"], []):
        assert_one_line(run(*command, *flags, env=env, check=False, timeout=30), status, *words)
        assert not is_mounted(site.mnt)
        assert snapshot(site.directory) == before


@pytest.fixture
def blank(lab):
    return lab.site()


def test_a_missing_mountpoint(blank):
    assert_refused(blank, "absent", "does not exist", mountpoint=blank.directory / "absent")


def test_a_mountpoint_that_is_a_file(blank):
    (blank.directory / "file").touch()
    assert_refused(blank, "not a directory", mountpoint=blank.directory / "file")


def test_a_mountpoint_that_overlaps_the_drives(blank):
    assert_refused(blank, "would hide", mountpoint=blank.directory)
    assert_refused(blank, "inside drive", mountpoint=blank.drives[0])


def test_a_drive_of_another_site(lab):
    a, b = lab.site("a").start(), lab.site("b").start()
    a.stop()
    b.stop()
    shutil.rmtree(a.drives[2])
    b.drives[2].rename(a.drives[2])
    assert_refused(a, a.drives[2])


def test_a_drive_with_foreign_files(blank):
    (blank.drives[3] / "holiday.jpg").write_text("precious")
    assert_refused(blank, blank.drives[3])


def test_lost_and_found_is_not_foreign(blank):
    for drive in blank.drives:
        (drive / "lost+found").mkdir()
    blank.start()
    assert list(blank.mnt.iterdir()) == []


def test_drives_that_another_daemon_holds(lab, site):
    (site.bucket() / "file").write_text("safe")
    second = lab.site("second", drives=site)
    assert_refused(second, site.directory)
    assert (site.mnt / "bucket/file").read_text() == "safe"


def test_a_mountpoint_that_is_mounted(lab, site):
    assert_refused(lab.site("second"), "already mounted", mountpoint=site.mnt)


def test_a_busy_port(blank):
    with socket.create_server(("127.0.0.1", blank.port)):
        listen = f"listen=127.0.0.1:{blank.port}"
        assert_refused(blank, blank.port, options=listen, env=ROOT_ENVIRONMENT)


def test_an_impossible_parity(blank):
    assert_refused(blank, "parity=3", "4 drives", options="parity=3")


def test_one_set_of_a_minio_deployment_that_has_two(blank):
    ids = [str(uuid.uuid4()) for _ in blank.drives]
    deployment = {"version": "1", "format": "xl", "id": str(uuid.uuid4())}
    others = [str(uuid.uuid4()) for _ in blank.drives]
    layout = {"version": "3", "sets": [ids, others], "distributionAlgo": "SIPMOD+PARITY"}
    for drive, this in zip(blank.drives, ids, strict=True):
        (drive / ".minio.sys").mkdir()
        text = json.dumps(deployment | {"xl": layout | {"this": this}})
        (drive / ".minio.sys/format.json").write_text(text)
    assert_refused(blank, "name them all")


@pytest.mark.parametrize(
    "env", [{}, {"XLFS_ROOT_USER": "admin"}, {"XLFS_ROOT_USER": "admin", "XLFS_ROOT_PASSWORD": "1"}]
)
def test_missing_credentials(blank, env):
    listen = f"listen=127.0.0.1:{blank.port}"
    assert_refused(blank, "XLFS_ROOT_PASSWORD", options=listen, env=env)


@pytest.mark.parametrize(
    "option, word",
    [
        ("colour=blue", "colour"),
        ("parity=two", "two"),
        ("parity=-1", "-1"),
        ("umask=9", "umask"),
        ("uid=root", "uid"),
        ("history=30", "30d"),
        ("history=0", "30d"),
        ("history=999999999999y", "100y"),
        ("bucket=Upper", "bucket"),
        ("scanner_speed=warp", "fastest"),
        ("listen", "needs a value"),
        ("ro=0", "takes no value"),
        ("group=staff", "takes no value"),
        ("histroy=30d", "the nearest is 'history'"),
        ("listen=localhost", "HOST:PORT"),
    ],
)
def test_a_bad_option(blank, option, word):
    assert_refused(blank, word, options=option, status=2)


@pytest.mark.parametrize(
    "pattern, word",
    [
        ("d{1..4}", "three dots"),
        ("d{4...1}", "rising"),
        ("d{1...17}", "16"),
        ("d{a...4}", "numbers or letters"),
    ],
)
def test_a_bad_drive_pattern(blank, pattern, word):
    assert_refused(blank, word, source=blank.directory / pattern)


def test_an_option_for_the_other_kind_of_source(blank):
    assert_refused(blank, "cache_size is for a URL source", options="cache_size=1G")
    assert_refused(blank, "history is for a site", source=blank.url, options="history=1d")
    assert_one_line(run(XLFS, "serve", blank.url, check=False), 1, "can only be mounted")


def test_empty_drives_with_noformat(blank):
    assert_refused(blank, blank.drives[0], "holds no site", options="noformat")


def test_a_bad_config_file(blank):
    config = blank.directory / "site.toml"
    config.write_text('drives = "d{1...4}"\n\npariti = 2\n')
    assert_refused(blank, "site.toml:3", "pariti", source=config)


@pytest.mark.parametrize(
    "arguments, word",
    [
        ("", "no command"),
        ("frobnicate", "frobnicate"),
        ("stauts site", "the nearest is 'status'"),
        ("mount drives", "MOUNTPOINT"),
        ("serve drives -o ro", "mount"),
        ("status site --chekc", "--chekc"),
        ("status site --check --json", "--check"),
        ("status site --interval 1s", "--watch"),
        ("status site --watch --interval 0", "more than 0"),
        ("status site --max-rpo 1m", "--check"),
        ("report site --rpo 0", "more than 0"),
        ("sync site --timeout soon", "soon"),
        ("purge path", "--older-than"),
        ("restore path", "VERSION"),
        ("restore path --at yesterday", "yesterday"),
        ("restore path --at 2026-03-01T18:00", "zone"),
        ("restore path null --at 2026-03-01T18:00Z", "--at"),
        ("role site standby", "passive"),
        ("tables warehouse create site", "NAME"),
        ("peer set site b --mode fast", "strict"),
        ("peer set site b", "--bandwidth"),
        ("peer set site b --bandwidth lots", "--bandwidth"),
        ("peer remove site", "NAME"),
    ],
)
def test_a_mistake_in_usage(arguments, word):
    assert_one_line(run(XLFS, *arguments.split(), check=False), 2, word)


@pytest.mark.parametrize("command", ["status", "sync", "heal", "umount", "versions"])
def test_a_command_for_a_site_that_is_not_running(blank, command):
    assert_one_line(run(XLFS, command, blank.mnt, check=False), 1, blank.mnt)


def test_control_characters_do_not_reach_the_terminal(blank):
    result = run(XLFS, "status", blank.directory / "a\x1b[2J\nb", check=False)
    assert_one_line(result, 1, r"a\x1b[2J\x0ab")

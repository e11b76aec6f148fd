"""The Debian package. packaging/check-install tries it in a fresh root."""

from harness import XLFS, run, slow, tool


def test_the_package_holds_all_its_parts(package):
    listing = run("dpkg-deb", "--contents", package).stdout
    assert {line.split()[1] for line in listing.splitlines()} == {"root/root"}
    for path in (
        "usr/bin/xlfs",
        "sbin/mount.xlfs -> /usr/bin/xlfs",
        "sbin/umount.fuse.xlfs -> /usr/bin/xlfs",
        "lib/systemd/system/xlfs@.service",
        "usr/lib/systemd/user/xlfs@.service",
        "usr/share/bash-completion/completions/xlfs",
        "usr/share/zsh/vendor-completions/_xlfs",
        "usr/share/fish/vendor_completions.d/xlfs.fish",
        "usr/share/man/man1/xlfs.1.gz",
        "usr/share/man/man5/xlfs.conf.5.gz",
        "usr/share/man/man8/mount.xlfs.8.gz",
        "usr/share/xlfs/example.toml",
        "usr/share/xlfs/monitoring/alerts.yml",
        "usr/share/xlfs/monitoring/dashboard.json",
    ):
        assert f" ./{path}\n" in listing

    def field(name):
        return run("dpkg-deb", "--field", package, name).stdout.strip()

    assert f"xlfs {field('Version')}\n" == run(XLFS, "--version").stdout
    assert {"fuse3", "libfuse3-3"} <= {entry.split()[0] for entry in field("Depends").split(",")}


@slow
def test_lintian_finds_no_error(package):
    run(tool("lintian"), "--fail-on", "error", package, timeout=600)

"""Sites that listen with TLS."""

from harness import make_certificate


def site_with_tls(lab, name, certs, **arguments):
    """A site that is not started yet, with the certificate in that directory."""
    site = lab.site(name, options=[f"certs_dir={certs}"], **arguments)
    site.url = site.peer_url = site.url.replace("http:", "https:")
    return site


def secure_site(lab, name):
    """A running site with a new certificate, and the directory of that."""
    certs = lab.directory / f"{name}-certs"
    make_certificate(certs)
    return site_with_tls(lab, name, certs).start(), certs

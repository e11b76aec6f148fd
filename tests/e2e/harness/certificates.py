"""Certificates for servers that speak TLS."""

from .commands import run, tool


def make_certificate(directory, name="127.0.0.1"):
    """Self-signed. Returns the certificate's path."""
    (directory / "CAs").mkdir(parents=True, exist_ok=True)
    run(
        *(
            tool("openssl"),
            "req",
            "-x509",
            "-nodes",
            "-days",
            "2",
            "-subj",
            f"/CN={directory.name}",
        ),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-addext", f"subjectAltName=IP:{name}"),
        *("-keyout", directory / "private.key", "-out", directory / "public.crt"),
    )
    return directory / "public.crt"

"""Certificates for servers that speak TLS."""

from .commands import XLFS, run, tool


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
        # For the sites whose clocks are behind.
        env={"LD_PRELOAD": XLFS.with_name("libskewed_clock.so"), "SKEW_SECONDS": -3600},
    )
    return directory / "public.crt"

"""The password and the TLS settings of a connection. No message here repeats a secret."""

import ssl
from pathlib import Path

from agent.config import Mqtt
from firmware_bridge.credentials import secret_file
from firmware_bridge.errors import UserError

# A key of `[mqtt]` -> the systemd credential that stands in for its file, which may then be root's alone.
CREDENTIALS = {"password_file": "mqtt-password", "key_file": "mqtt-key"}
MAX_PASSWORD_BYTES = 65535


def password(settings: Mqtt) -> bytes | None:
    if (path := _secret_file(settings, "password_file")) is None:
        return None
    try:
        with path.open("rb") as file:
            secret = file.read(MAX_PASSWORD_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read the broker's password from {path}: {error.strerror}.") from None
    if len(secret) > MAX_PASSWORD_BYTES:
        raise UserError(f"{path} is too long to be a password. It should hold the password alone.")
    return secret.rstrip(b"\r\n")


def tls_context(settings: Mqtt) -> ssl.SSLContext:
    """It verifies the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(f"Cannot use ca_file {settings.ca_file}: {error.strerror}. It must be PEM.") from None
    # Python 3.13 sets this, and then refuses an authority made as mosquitto's manual shows: without keyUsage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        try:  # The empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(settings.cert_file, _secret_file(settings, "key_file"), password="")
        except OSError as error:
            raise UserError(
                f"Cannot use cert_file {settings.cert_file} with its key_file: {error.strerror}. "
                "They must be a readable pair, in PEM, without a passphrase."
            ) from None
    return context


def _secret_file(settings: Mqtt, key: str) -> Path | None:
    return secret_file(CREDENTIALS[key], path) if (path := getattr(settings, key)) else None

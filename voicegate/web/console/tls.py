"""This module makes, installs and loads the console's TLS certificate, and says which names the console answers to."""

import fcntl
import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from voicegate.errors import ConfigError, VoicegateError
from voicegate.system.config_file import write_changes
from voicegate.system.files import write_atomically
from voicegate.system.settings import ConsoleSettings, Settings

CERTIFICATE_LIFE = timedelta(days=825)
"""Apple's devices refuse a server certificate that is valid for longer than this."""
ALL_INTERFACES = ("0.0.0.0", "::")
_SIOCGIFADDR = 0x8915
"""This is Linux's ioctl for the IPv4 address of an interface; see netdevice(7)."""
_ISSUER = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "voicegate console")])
"""Certificates that are made here carry this name, which tells them from the owner's own."""


def _ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_local(name: str) -> bool:
    """Returns whether a host name or address means this machine's loopback."""
    return address.is_loopback if (address := _ip_address(name)) else name == "localhost"


@dataclass(frozen=True)
class Tls:
    """This is a loaded certificate, with the SSL context that serves it."""

    context: ssl.SSLContext
    certificate: x509.Certificate

    @property
    def names(self) -> list[str]:
        """These are the host names and addresses that the certificate is valid for."""
        return [
            str(name.value).lower()
            for extension in self.certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
            if isinstance(name, x509.DNSName | x509.IPAddress)
        ]

    @property
    def fingerprint(self) -> str:
        return self.certificate.fingerprint(hashes.SHA256()).hex(":").upper()

    def answers_to(self, name: str) -> bool:
        """Returns whether a request may have this name in its Host header.

        Any IP address is allowed, because DNS rebinding needs a name, and a router may hand out a new address.
        """
        return bool(is_local(name) or _ip_address(name) or {name, f"*.{name.partition('.')[2]}"} & set(self.names))


def load_tls(console: ConsoleSettings) -> Tls | None:
    """Loads the configured certificate. Returns None for plain HTTP, which is allowed only on loopback."""
    if console.cert_file is None and console.key_file is None and is_local(console.host):
        return None
    if console.cert_file is None or console.key_file is None:
        raise ConfigError(
            f"The console on {console.host} needs [console] cert_file and key_file; run `voicegate console tls`."
        )
    return _load(console.cert_file, console.key_file)


def _load(cert_file: Path, key_file: Path) -> Tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        certificate = x509.load_pem_x509_certificates(cert_file.read_bytes())[0]
        key_file.open("rb").close()  # OpenSSL's own error would not say which file cannot be read.
        context.load_cert_chain(cert_file, key_file, password="")
    except ValueError as error:
        raise ConfigError(f"{cert_file} is not a PEM certificate; run `voicegate console tls`.") from error
    except ssl.SSLError as error:
        raise ConfigError(f"{key_file} is not the unencrypted PEM key of {cert_file}; give that key.") from error
    except OSError as error:
        raise ConfigError(
            f"Cannot read {error.filename}: {error.strerror}; check the path and that the console's user may read it, "
            "or run `voicegate console tls` again."
        ) from error
    return Tls(context, certificate)


def own_names(console: ConsoleSettings) -> list[str]:
    """Returns the host names and IPv4 addresses by which another device could reach this machine."""
    host = socket.gethostname().lower()
    names = [console.host.lower(), f"{host.partition('.')[0]}.local", host]
    with socket.socket() as any_socket:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):  # An interface may have no IPv4 address.
                reply = fcntl.ioctl(any_socket, _SIOCGIFADDR, interface.encode().ljust(40, b"\0"))
                # The reply is a `struct ifreq`: 16 bytes of name, 4 of family and port, and then the address.
                names.append(socket.inet_ntoa(reply[20:24]))
    return [name for name in names if _is_name(name) and not is_local(name) and name not in ALL_INTERFACES]


def _is_name(name: str) -> bool:
    return bool(_ip_address(name) or re.fullmatch(r"([a-z0-9_-]{1,63}\.){0,8}[a-z0-9_-]{1,63}", name))


def self_signed(names: Iterable[str]) -> tuple[bytes, bytes]:
    """Returns a new certificate for the names, and its key, both as PEM.

    The certificate is not a certificate authority, so a phone that trusts it does not trust any other site through it.
    """
    names = list(dict.fromkeys(name.lower() for name in (*names, "localhost", "127.0.0.1")))
    if wrong := [name for name in names if not _is_name(name)]:
        raise VoicegateError(f"{wrong[0]!r} is not a host name or address; write it as door.local or 192.168.1.20.")
    alternative_names = [x509.IPAddress(ip) if (ip := _ip_address(name)) else x509.DNSName(name) for name in names]
    key = ec.generate_private_key(ec.SECP256R1())
    start = datetime.now(UTC) - timedelta(days=1)  # A phone whose clock is behind must accept it too.
    end = start + CERTIFICATE_LIFE
    certificate = (
        x509.CertificateBuilder(_ISSUER, _ISSUER, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.SubjectAlternativeName(alternative_names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), secret


def _is_made_here(certificate: bytes) -> bool:
    try:
        return x509.load_pem_x509_certificate(certificate).issuer == _ISSUER
    except ValueError:
        return False


def set_up_tls(config: Path, settings: Settings, certificate: bytes, key: bytes) -> Tls:
    """Saves the certificate and key beside the config file, and sets the config to serve the network with them."""
    cert_file, key_file = (config.absolute().with_name(name) for name in ("console.pem", "console.key"))
    host = ALL_INTERFACES[0] if is_local(settings.console.host) else settings.console.host
    try:
        if _is_made_here(certificate) and cert_file.exists() and not _is_made_here(cert_file.read_bytes()):
            raise ConfigError(f"{cert_file} is a certificate of your own; move it and its key away to replace them.")
        config.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(key_file, key, 0o600)
        write_atomically(cert_file, certificate, 0o644)
        if os.geteuid() == 0 and settings.store.dir.exists():
            # The console runs as the store's owner, who must be able to read the key.
            os.chown(key_file, settings.store.dir.stat().st_uid, -1)
        changes = {"host": host, "cert_file": cert_file.name, "key_file": key_file.name}
        write_changes(config, {("console", name): value for name, value in changes.items()})
    except OSError as error:
        raise ConfigError(f"Cannot write in {config.parent}: {error.strerror}; for the service, use sudo.") from error
    return _load(cert_file, key_file)


def read_pair(cert_file: Path, key_file: Path) -> tuple[bytes, bytes]:
    """Returns the contents of a certificate file and its key file, after checking that they belong together."""
    _load(cert_file, key_file)
    return cert_file.read_bytes(), key_file.read_bytes()


def url_of(name: str, port: int, secure: bool) -> str:
    return f"http{'s' * secure}://{f'[{name}]' if ':' in name else name}:{port}/"

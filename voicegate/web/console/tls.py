"""The console's certificate: making one, loading it, and the names that the console answers to."""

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

LIFE = timedelta(days=825)
"""The longest that Apple's devices accept."""
EVERYWHERE = ("0.0.0.0", "::")
_SIOCGIFADDR = 0x8915
_MAKER = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "voicegate console")])


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_local(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name == "localhost"


@dataclass(frozen=True)
class Tls:
    context: ssl.SSLContext
    certificate: x509.Certificate

    @property
    def names(self) -> list[str]:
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
        """Any address will do, since DNS rebinding needs a name, and a router may hand out a new address."""
        return bool(is_local(name) or _address(name) or {name, f"*.{name.partition('.')[2]}"} & set(self.names))


def load_tls(console: ConsoleSettings) -> Tls | None:
    """None is plain HTTP, which is for loopback alone."""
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
        key_file.open("rb").close()  # unlike OpenSSL, this says which file cannot be read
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
    """How a phone could reach this machine."""
    host = socket.gethostname().lower()
    names = [console.host.lower(), f"{host.partition('.')[0]}.local", host]
    with socket.socket() as any_socket:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):  # it has no IPv4 address
                reply = fcntl.ioctl(any_socket, _SIOCGIFADDR, interface.encode().ljust(40, b"\0"))
                names.append(socket.inet_ntoa(reply[20:24]))
    return [name for name in names if _is_name(name) and not is_local(name) and name not in EVERYWHERE]


def _is_name(name: str) -> bool:
    return bool(_address(name) or re.fullmatch(r"([a-z0-9_-]{1,63}\.){0,8}[a-z0-9_-]{1,63}", name))


def self_signed(names: Iterable[str]) -> tuple[bytes, bytes]:
    """A certificate and its key. It is no authority, so a phone that trusts it trusts nothing else by it."""
    names = list(dict.fromkeys(name.lower() for name in (*names, "localhost", "127.0.0.1")))
    if wrong := [name for name in names if not _is_name(name)]:
        raise VoicegateError(f"{wrong[0]!r} is not a host name or address; write it as door.local or 192.168.1.20.")
    others = [x509.IPAddress(address) if (address := _address(name)) else x509.DNSName(name) for name in names]
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(_MAKER, _MAKER, key.public_key(), x509.random_serial_number(), now, now + LIFE)
        .add_extension(x509.SubjectAlternativeName(others), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), secret


def _is_self_made(certificate: bytes) -> bool:
    try:
        return x509.load_pem_x509_certificate(certificate).issuer == _MAKER
    except ValueError:
        return False


def set_up_tls(config: Path, settings: Settings, certificate: bytes, key: bytes) -> Tls:
    """Puts both beside the config file, and opens the console to the network."""
    cert_file, key_file = (config.absolute().with_name(name) for name in ("console.pem", "console.key"))
    host = EVERYWHERE[0] if is_local(settings.console.host) else settings.console.host
    try:
        if _is_self_made(certificate) and cert_file.exists() and not _is_self_made(cert_file.read_bytes()):
            raise ConfigError(f"{cert_file} is a certificate of your own; move it and its key away to replace them.")
        config.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(key_file, key, 0o600)
        write_atomically(cert_file, certificate, 0o644)
        if os.geteuid() == 0 and settings.store.dir.exists():  # the console runs as the store's owner
            os.chown(key_file, settings.store.dir.stat().st_uid, -1)
        changes = {"host": host, "cert_file": cert_file.name, "key_file": key_file.name}
        write_changes(config, {("console", name): value for name, value in changes.items()})
    except OSError as error:
        raise ConfigError(f"Cannot write in {config.parent}: {error.strerror}; for the service, use sudo.") from error
    return _load(cert_file, key_file)


def read_pair(cert_file: Path, key_file: Path) -> tuple[bytes, bytes]:
    _load(cert_file, key_file)
    return cert_file.read_bytes(), key_file.read_bytes()


def url_of(name: str, port: int, secure: bool) -> str:
    return f"http{'s' * secure}://{f'[{name}]' if ':' in name else name}:{port}/"

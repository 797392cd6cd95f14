"""Where NATS is, and who we are to it."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from helmhold.model.errors import BadInput

_DEFAULT_PORT = 4222


@dataclass(frozen=True)
class NatsAddress:
    # It never has a user or a password, so it can be shown.
    url: str
    # A folder with ca.crt, or tls.crt and tls.key, or all three, as a Kubernetes TLS Secret has them.
    tls_folder: Path | None = None
    login: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, url: str, tls_folder: Path | None = None) -> Self:
        """No error quotes the URL, which may have a password in it."""
        wrong = BadInput("the NATS URL must look like tls://HOST:PORT, or nats://HOST:PORT")
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORT
        except ValueError:
            raise wrong from None
        has_more = parts.path.strip("/") or parts.query or parts.fragment or "," in parts.netloc.rpartition("@")[2]
        if parts.scheme not in ("tls", "nats") or not parts.hostname or has_more:
            raise wrong
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        login = {}
        if parts.password:
            login = {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
        elif parts.username:
            login = {"token": unquote(parts.username)}
        address = cls(f"{parts.scheme}://{host}:{port}", tls_folder.expanduser() if tls_folder else None, login)
        address.tls_context()
        return address

    @property
    def is_exposed(self) -> bool:
        """Whether we would talk to another machine without insisting on TLS."""
        is_local = urlsplit(self.url).hostname in ("127.0.0.1", "localhost", "::1")
        return self.url.startswith("nats://") and not (self.tls_folder or is_local)

    def tls_context(self) -> ssl.SSLContext | None:
        """The files are read for each connection, so a renewed certificate needs no restart."""
        if not self.tls_folder:
            return None
        authority, certificate, key = (self.tls_folder / name for name in ("ca.crt", "tls.crt", "tls.key"))
        try:
            if not (authority.exists() or certificate.exists()):
                raise BadInput(f"{self.tls_folder} has neither ca.crt nor tls.crt, for the connection to NATS")
            context = ssl.create_default_context(cafile=authority if authority.exists() else None)
            if certificate.exists():
                # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
                context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise BadInput(f"cannot use ca.crt, tls.crt and tls.key in {self.tls_folder}: {error.strerror}") from None
        return context

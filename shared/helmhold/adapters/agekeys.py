"""The age keys that snapshots are encrypted to. Key files are in age-keygen's format."""

import os
from collections.abc import Iterable
from pathlib import Path

import pyrage
from pyrage.x25519 import Identity, Recipient

from helmhold.model.errors import BadInput
from helmhold.model.text import file_text

_MAX_KEY_FILE_BYTES = 2**16


def create_key_file(path: Path) -> None:
    identity = Identity.generate()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"# public key: {identity.to_public()}\n{identity}\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise BadInput(f"cannot create the key file {path}: {error.strerror}") from None


def read_identities(path: Path) -> list[Identity]:
    try:
        with path.open("rb") as file:
            lines = [line.strip() for line in file_text(file.read(_MAX_KEY_FILE_BYTES)).splitlines()]
        identities = [Identity.from_str(line) for line in lines if line and not line.startswith("#")]
    except OSError as error:
        raise BadInput(f"cannot read the key file {path}: {error.strerror}") from None
    except pyrage.IdentityError:
        identities = []
    if not identities:
        raise BadInput(f"{path} is not an age key file: each line must be a comment or AGE-SECRET-KEY-1...")
    return identities


def parse_recipients(public_keys: Iterable[str]) -> list[Recipient]:
    try:
        return [Recipient.from_str(key.strip()) for key in public_keys]
    except pyrage.RecipientError:
        # Not quoted: the usual mistake is to give the secret key.
        raise BadInput("a recipient is not an age public key (age1...)") from None

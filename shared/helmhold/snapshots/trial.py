"""A trial snapshot, which shows that the store takes a real one and that the key opens it."""

import hashlib
import os
from collections.abc import Sequence

import pyrage
from pyrage.x25519 import Identity, Recipient

from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import Model
from helmhold.model.errors import BadInput
from helmhold.model.text import path_segment

# A disk that is all but full still takes a few bytes.
_SIZE = 256 * 2**10


class Needs(Model):
    """What was found of the snapshots that the kept volumes and the open Holds depend on."""

    checked: int = 0
    unchecked: int = 0
    decrypted: bool = False
    # What would make an `undo` fail, and what would only leave it less to bring back.
    faults: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


class Trial(Model):
    """It has either a failure or the other fields."""

    failure: str | None = None
    store: str = ""
    path: str = ""
    checksum: str = ""
    decrypted: bool = False
    needs: Needs | None = None


def write_trial(store: Store, cluster: str, recipients: Sequence[Recipient]) -> Trial:
    """Each trial replaces the last, so that it takes no right to delete.

    It goes among the cluster's snapshots, because a bucket may let an agent write nowhere else.
    """
    path, content = (
        f"snapshots/{path_segment(cluster)}/doctor.trial",
        pyrage.encrypt(os.urandom(_SIZE), list(recipients)),
    )
    store.put(path, content)
    if store.get(path) != content:
        raise StoreError(f"a trial snapshot did not read back from {store.location} as it was written")
    return Trial(store=store.location, path=path, checksum=_checksum(content))


def decrypt_trial(trial: Trial, store: Store, identities: Sequence[Identity]) -> Trial:
    if _checksum(content := store.get(trial.path) or b"") != trial.checksum:
        raise BadInput(f"helmhold writes to {trial.store}, and {store.location} does not have its trial snapshot")
    try:
        pyrage.decrypt(content, list(identities))
    except pyrage.DecryptError:
        raise BadInput("the key file does not open the snapshots that helmhold writes") from None
    return trial.model_copy(update={"decrypted": True})


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

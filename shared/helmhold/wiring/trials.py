"""Trial snapshots with the store and the keys of some settings."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from pyrage.x25519 import Identity

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.store import Store
from helmhold.installation.needs import check_needs
from helmhold.model.errors import HelmholdError
from helmhold.settings import Settings
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.trial import Needs, Trial, decrypt_trial, write_trial
from helmhold.wiring import parts

# The API server is waiting for the gate's reply meanwhile.
_SECONDS_FOR_NEEDS = 3


def trial_of_running_process(settings: Settings, kube: Kube, cluster: str) -> Callable[[], Trial]:
    """The recipients are those of now, as remediate's are. The key file is read at each trial, as a restore would."""
    recipients, lock = parts.recipients(settings), threading.Lock()

    def attempt() -> Trial:
        try:
            with lock:
                store = Store(settings.store_location, create=True)
                trial = write_trial(store, cluster, recipients)
                identities = [] if settings.recipients else parts.identities(settings)
                trial = decrypt_trial(trial, store, identities) if identities else trial
                needs = _needs(kube, cluster, store, identities, _SECONDS_FOR_NEEDS)
                return trial.model_copy(update={"needs": needs})
        except HelmholdError as error:
            return Trial(failure=str(error))

    return attempt


def with_given_key(trial: Trial, settings: Settings) -> Trial:
    """A key that the command was given counts only if it is tried, whatever the running process could decrypt."""
    if trial.failure or not settings.key_file:
        return trial
    try:
        identities = parts.identities(settings)
        if settings.store or (settings.store_location == trial.store and Path(trial.store).is_dir()):
            return decrypt_trial(trial, Store(settings.store_location), identities)
    except HelmholdError as error:
        return Trial(failure=str(error))
    return trial.model_copy(update={"decrypted": False})


def needs_as_seen_from_here(settings: Settings, kube: Kube, trial: Trial | None) -> Needs | None:
    """With the store that the command was given, there is no time limit, and it is the given key that is tried."""
    is_local = trial and settings.key_file and settings.store_location == trial.store and Path(trial.store).is_dir()
    if not (settings.store or is_local):
        return trial.needs if trial else None
    try:
        store, identities = Store(settings.store_location), parts.identities(settings) if settings.key_file else []
    except HelmholdError as error:
        return Needs(faults=(str(error),))
    return _needs(kube, parts.cluster_name(kube), store, identities)


def _needs(
    kube: Kube, cluster: str, store: Store, identities: Sequence[Identity], seconds: float | None = None
) -> Needs:
    try:
        return check_needs(kube, cluster, Snapshots(store), identities, seconds)
    except Forbidden as error:
        return Needs(doubts=(f"not checked: {error}",))
    except HelmholdError as error:
        return Needs(faults=(str(error),))


def open_newest_snapshot(settings: Settings, cluster: str) -> str | None:
    """Its id, or None without a store, a key and a snapshot. Raises if the key does not open it."""
    if not (settings.store and settings.key_file):
        return None
    snapshots = parts.snapshot_reader(settings)
    for newest in snapshots.names(cluster)[-1:]:
        snapshots.read(newest, parts.identities(settings))
        return newest.id
    return None

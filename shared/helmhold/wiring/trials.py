"""Trial snapshots with the store and the keys of some settings."""

import threading
from collections.abc import Callable
from pathlib import Path

from helmhold.adapters.store import Store
from helmhold.model.errors import HelmholdError
from helmhold.recovery.trial import Trial, decrypt_trial, write_trial
from helmhold.settings import Settings
from helmhold.wiring import parts


def trial_of_running_process(settings: Settings, cluster: str) -> Callable[[], Trial]:
    """The recipients are those of now, as remediate's are. The key file is read at each trial, as a restore would."""
    recipients, lock = parts.recipients(settings), threading.Lock()

    def attempt() -> Trial:
        try:
            with lock:
                store = Store(settings.store_location, create=True)
                trial = write_trial(store, cluster, recipients)
                return trial if settings.recipients else decrypt_trial(trial, store, parts.identities(settings))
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


def open_newest_snapshot(settings: Settings, cluster: str) -> str | None:
    """Its id, or None without a store, a key and a snapshot. Raises if the key does not open it."""
    if not (settings.store and settings.key_file):
        return None
    snapshots = parts.snapshot_reader(settings)
    for newest in snapshots.names(cluster)[-1:]:
        snapshots.read(newest, parts.identities(settings))
        return newest.id
    return None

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


def completed_here(trial: Trial | None, settings: Settings, cluster: str) -> Trial | None:
    """Does what the running process could not, as far as this command was given a store and a key."""
    try:
        if not trial and settings.store and (settings.recipients or settings.key_file):
            trial = write_trial(Store(settings.store), cluster, parts.recipients(settings))
        if trial and not trial.failure and settings.key_file:
            identities, is_here = parts.identities(settings), settings.store or Path(settings.store_location).is_dir()
            return decrypt_trial(trial, Store(settings.store_location), identities) if is_here else trial
    except HelmholdError as error:
        return Trial(failure=str(error))
    return trial

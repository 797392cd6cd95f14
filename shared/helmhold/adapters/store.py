"""The store: a folder or a bucket, through one interface."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from obstore.exceptions import AlreadyExistsError, BaseError, GenericError, PermissionDeniedError
from obstore.store import LocalStore, from_url

from helmhold.adapters.stalls import Stalls
from helmhold.model.errors import BadInput, HelmholdError

if TYPE_CHECKING:
    from obstore.store import ObjectStore, RetryConfig

# By default obstore retries for three minutes, which is too long when an alert is waiting.
_RETRY: "RetryConfig" = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
# Cloud Storage takes one write a second to an object, and answers 429 to more. Quicker retries would all be refused.
_RETRY_GOOGLE: "RetryConfig" = _RETRY | {"backoff": {"init_backoff": timedelta(seconds=1.1)}}
# Stalls are tracked by location, because snapshots, notify and the audit log each open their own Store on it.
_STALLS: defaultdict[str, Stalls] = defaultdict(Stalls)


class StoreError(HelmholdError):
    pass


class StateStore(Protocol):
    """What notify and the audit log need of a store. A hub can have it from NATS."""

    location: str

    def get(self, path: str) -> bytes | None: ...

    def put(self, path: str, content: bytes) -> None: ...

    def create(self, path: str, content: bytes) -> bool: ...

    def paths(self, prefix: str) -> list[str]: ...

    def written_before(self, prefix: str, cutoff: datetime) -> list[str]: ...

    def delete(self, path: str) -> None: ...


def _credentials(location: str) -> dict[str, Any]:
    if location.startswith("s3://"):
        from helmhold.adapters.aws_profile import profile_options

        return profile_options()
    # obstore cannot read the credentials file of workload identity federation. Google's library can.
    if not (location.startswith("gs://") and os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")):
        return {}
    from obstore.auth.google import GoogleCredentialProvider

    from helmhold.adapters.google_clusters import default_credentials

    return {"credential_provider": GoogleCredentialProvider(default_credentials())}


def _says_path_is_taken(error: BaseError) -> bool:
    # To a caller that may only create objects, Cloud Storage answers 403 instead of 412. It names the right to delete,
    # which replacing the object would need.
    may_not_replace = isinstance(error, PermissionDeniedError) and "storage.objects.delete" in str(error)
    return may_not_replace or isinstance(error, AlreadyExistsError)


class Store:
    def __init__(self, location: str, create: bool = False) -> None:
        self.location = location
        self._backend: ObjectStore
        self._is_bucket = "://" in location and not location.startswith("file://")
        with self._named_errors("open"):
            if self._is_bucket:
                retry = _RETRY_GOOGLE if location.startswith("gs://") else _RETRY
                self._backend = from_url(location, retry_config=retry, **_credentials(location))
                return
            folder = Path(location.removeprefix("file://")).expanduser()
            if create:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            elif not folder.is_dir():
                raise BadInput(f"there is no store at {folder}; set --store or HELMHOLD_STATE_DIR")
            self._backend = LocalStore(folder)

    def get(self, path: str) -> bytes | None:
        with self._errors("read"), contextlib.suppress(FileNotFoundError):
            return bytes(self._backend.get(path).bytes())
        return None

    def put(self, path: str, content: bytes) -> None:
        with self._errors("write to"):
            self._backend.put(path, content, use_multipart=False)

    def create(self, path: str, content: bytes) -> bool:
        """False if the path is taken. Of several racing callers, exactly one gets True."""
        with self._errors("write to"):
            try:
                self._backend.put(path, content, mode="create")
            except BaseError as error:
                if _says_path_is_taken(error):
                    return False
                raise
        return True

    def paths(self, prefix: str) -> list[str]:
        with self._errors("list"):
            return sorted(entry["path"] for batch in self._backend.list(prefix) for entry in batch)

    def folders(self, prefix: str) -> list[str]:
        """The names of those directly under it, without listing what is in them."""
        with self._errors("list"):
            found = self._backend.list_with_delimiter(prefix)["common_prefixes"]
            return sorted(path.rstrip("/").rpartition("/")[2] for path in found)

    def written_before(self, prefix: str, cutoff: datetime) -> list[str]:
        with self._errors("list"):
            entries = (entry for batch in self._backend.list(prefix) for entry in batch)
            return [entry["path"] for entry in entries if entry["last_modified"] < cutoff]

    def delete(self, path: str) -> None:
        with self._errors("delete from"), contextlib.suppress(FileNotFoundError):
            self._backend.delete(path)

    @contextlib.contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        stalls = _STALLS[self.location]
        with self._named_errors(action):
            if self._is_bucket and stalls.is_stalled(self._answers):
                raise TimeoutError("it has stopped answering")
            started = time.monotonic()
            try:
                yield
            except BaseError:
                stalls.note_failure(time.monotonic() - started)
                raise

    def _answers(self) -> bool:
        try:
            self._backend.head("probe")
        except (BaseError, OSError) as error:
            # "Not found" and "forbidden" prove that the store answers, and neither is a GenericError.
            return not isinstance(error, GenericError)
        return True

    @contextlib.contextmanager
    def _named_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            reason = str(error).partition("\n")[0][:300]
            raise StoreError(f"cannot {action} the store at {self.location}: {reason}") from None

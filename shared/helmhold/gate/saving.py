"""Saves a Secret before a write takes a value from it. It asks nobody, and refuses nothing."""

import contextlib
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor

from helmhold.adapters.deadlines import deadline
from helmhold.adapters.store import StoreError
from helmhold.gate.admission import AdmissionRequest, Reply
from helmhold.model.base import Json, annotations_of, labels_of
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import SECRET, Kind, ObjectKey
from helmhold.model.names import HELM_HOOK
from helmhold.model.policy import NO_RELEASE, Protect
from helmhold.model.record import Status
from helmhold.releases.locating import release_named_nearby, releases_in
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.state import protection_in
from helmhold.snapshots.namespaces import cluster_uid
from helmhold.snapshots.old_secret import OldSecret, OldSecretName
from helmhold.snapshots.parcels import Parcels
from helmhold.snapshots.secret_archive import SecretArchive, send_in_parcel

log = logging.getLogger(__name__)

# Each leaves enough of the webhook's timeout for what follows it.
_SECONDS_FOR_LOOKING = 2
_SECONDS_FOR_STORE = 2
_WRITERS = 16


class SecretSaver:
    def __init__(self, cluster: GuardedCluster, archive: SecretArchive | None = None) -> None:
        """With no archive, remediate runs elsewhere and gets parcels."""
        self._cluster = cluster
        self._archive = archive
        self._parcels = Parcels(cluster.kube)
        self._writers = ThreadPoolExecutor(_WRITERS, "secrets")
        self._pruner = ThreadPoolExecutor(1, "secrets-prune")
        self._cluster_uid: str | None = None

    def answer(self, request: AdmissionRequest) -> Reply:
        if request.dry_run or not request.old or Kind.of(request.old) != SECRET:
            return Reply(rule="destroys-nothing")
        reader, during = ClusterReader(self._cluster), None
        # What cannot be found out in time is no reason not to save it.
        with contextlib.suppress(HelmholdError), deadline(time.monotonic() + _SECONDS_FOR_LOOKING):
            self._cluster_uid = self._cluster_uid or cluster_uid(reader)
            if _is_unprotected(reader, request.old):
                return Reply(rule="secret-unprotected")
            during = _operation_under_way(reader, request.old)
        try:
            new = None if request.operation == "DELETE" else request.new
            old = OldSecret.before(request.old, new, request.user, reader.now)
            self._save(old.model_copy(update={"during": during, "cluster_uid": self._cluster_uid}))
        except HelmholdError as error:
            key = ObjectKey.of(request.old)
            log.warning("gate: the old values of %s were not saved: %s", key, error)
            return Reply(warnings=(f"helmhold could not save the old values of {key}",), rule="secret-not-saved")
        return Reply(rule="secret-saved")

    def _save(self, old: OldSecret) -> None:
        if not old.lost:
            return
        if archive := self._archive:
            writing: Future[OldSecretName] = self._writers.submit(archive.write, old)
            try:
                self._pruner.submit(archive.prune, writing.result(_SECONDS_FOR_STORE), self._cluster.kube)
                return
            except (StoreError, TimeoutError) as error:
                writing.cancel()
                log.warning("gate: %s waits in a parcel: %s", old.key, str(error) or "the store is slow")
        send_in_parcel(old, self._parcels)


def _is_unprotected(reader: ClusterReader, secret: Json) -> bool:
    """A release can opt in where the policy protects nothing else, and any Secret beside it may be one that it uses."""
    namespace, cluster = ObjectKey.of(secret).namespace, reader.cluster.name
    own = protection_in(
        reader.policy, cluster, namespace, [labels_of(secret)], [reader.namespace(namespace)], NO_RELEASE
    )
    if own.protect != Protect.NEVER:
        return False
    beside = (reader.state(history) for history in releases_in(reader, namespace))
    return all(state.protection(reader.policy, cluster).protect == Protect.NEVER for state in beside)


def _operation_under_way(reader: ClusterReader, secret: Json) -> str | None:
    """Helm puts no release's name on a hook, so such a Secret goes by the releases beside it."""
    histories = release_named_nearby(reader, secret)
    if not histories and HELM_HOOK in annotations_of(secret):
        histories = releases_in(reader, ObjectKey.of(secret).namespace)
    newest = (history.newest for history in histories)
    return next((head.uid for head in newest if head.status.pending or head.status == Status.UNINSTALLING), None)

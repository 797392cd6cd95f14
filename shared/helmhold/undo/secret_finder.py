"""Adds the Secrets that the gate has saved to what there is to undo."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime

from pyrage.x25519 import Identity

from helmhold.model.base import Json, annotations_of, created_at, dig, is_terminating
from helmhold.model.errors import BadInput, Refused
from helmhold.model.keys import CLAIM, SECRET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.names import HELM_RELEASE_NAME, NAMESPACE_CONTROLLER, RESTORING
from helmhold.model.text import listed
from helmhold.releases.contents import ObjectList
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.ties import ClaimTies
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.namespaces import cluster_uid
from helmhold.snapshots.old_secret import WENT_TOGETHER, OldSecret, OldSecretName, origin_of
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.secret_archive import SecretArchive, waiting_in_parcels
from helmhold.undo.gather import Undo
from helmhold.undo.installed import releases_named, secret_users, to_be_ready, workloads_in
from helmhold.undo.losses import Loss
from helmhold.undo.origins import secrets_of
from helmhold.undo.secret_losses import Period, as_at_the_loss, really_lost, recovery, was_rotated_by_a_delete
from helmhold.undo.secret_users import SecretUsers, secrets_in
from helmhold.undo.sources import Sources, lost_cluster_command
from helmhold.writing.executor import Executor
from helmhold.writing.readiness import WORKLOAD_KINDS
from helmhold.writing.restarts import is_marked

_ALWAYS = datetime.min.replace(tzinfo=UTC)


class SecretFinder:
    def __init__(
        self,
        cluster: GuardedCluster,
        snapshots: Snapshots,
        identities: Callable[[], Sequence[Identity]],
        is_declared_lost: bool = False,
    ) -> None:
        self._is_declared_lost = is_declared_lost
        self._cluster, self._snapshots, self._identities = cluster, snapshots, identities
        self._reader = ClusterReader(cluster)
        self._archive = SecretArchive(cluster.name, snapshots, Retention())
        self._read = Executor(cluster.kube).read
        self._ids: dict[tuple[ObjectKey, datetime], str] = {}
        # For each Secret whose newest snapshot cannot be opened, why not.
        self._unopened: dict[ObjectKey, str] = {}

    def of_release(
        self, name: str, namespace: str, snapshot_id: str | None, find: Callable[[str, str, str | None], list[Undo]]
    ) -> list[Undo]:
        """`find` gives the loss of the release itself or of its volumes, which always comes first."""
        if snapshot_id:
            chosen = next((each for each in self._archive.names() if each.id == snapshot_id), None)
            if not chosen:
                return [self._noting_stale_secrets(undo) for undo in find(name, namespace, snapshot_id)]
            if not self._is_usable(chosen):
                raise Refused(
                    f"snapshot {chosen.id} of {chosen.key} was taken in another cluster that is also named "
                    f"{chosen.cluster}. Nothing was changed. Check --context. If that cluster is lost, say so with "
                    f"--cluster {chosen.cluster}"
                )
            return [self._chosen(name, namespace, self._archive.read(chosen, self._identities()), chosen.id)]
        try:
            undos = find(name, namespace, None)
        except BadInput:
            # A Secret can lose a value before its release's first snapshot has been taken.
            if not self._snapshots.names_of(self._cluster.name, name, namespace) and (
                found := self._lost_values(name, namespace, None)
            ):
                return found
            raise
        undos = [*self.completed(undos), *self._lost_values(name, namespace, next(iter(undos), None))]
        names = [] if undos else self._snapshots.names_of(self._cluster.name, name, namespace)
        if earlier := Sources(self._cluster, self._snapshots, self._identities).left_behind(names):
            raise Refused(
                f"{namespace}/{name} is installed, but not on the volumes that it had in the cluster before this one. "
                f"If that cluster is lost, this puts it back on those: {lost_cluster_command(earlier)}"
            )
        return undos

    def completed(self, undos: list[Undo]) -> list[Undo]:
        """Each with its Secrets as they were at the moment of the loss."""
        for undo in undos:
            self._noting_stale_secrets(undo)
            undo.add_objects(self._gone_with_namespaces(undo))
            undo.add_objects(self._of_lost_release(undo) if undo.snapshot else self._of_kept_volumes(undo))
        return undos

    def as_they_were(self, time: datetime, saved: Sequence[Json]) -> list[Json]:
        """Each of a snapshot's Secrets at a later time. The first write since then has saved it, if there was one."""
        keys = [ObjectKey.of(secret) for secret in saved]
        live = self._read(keys)
        olds = really_lost(self._olds_in({key.namespace for key in keys}), live)
        then = {old.key: old.secret for old in reversed(olds) if old.taken_at >= time}
        return [then.get(key) or live.get(key) or secret for key, secret in zip(keys, saved, strict=True)]

    def _chosen(self, name: str, namespace: str, old: OldSecret, snapshot_id: str) -> Undo:
        """The request, its Hold and the audit log all go by the name, so that has to be the Secret's or its user's."""
        is_its_name = (old.key.name, old.key.namespace) == (name, namespace)
        if not is_its_name and not self._users(name, namespace, None).include(old.secret):
            raise BadInput(
                f"snapshot {snapshot_id} is of {old.key}, which {namespace}/{name} does not use. For that Secret: "
                f"helmhold undo {old.key.name} -n {old.key.namespace} --snapshot {snapshot_id}"
            )
        undo = self._undo(old.taken_at, f"{old.key} from snapshot {snapshot_id}", [old.secret], [old])
        undo.dependants |= self._workloads_of(name, namespace)
        return undo

    def _workloads_of(self, name: str, namespace: str) -> set[ObjectKey]:
        keys = to_be_ready(self._reader, releases_named(self._reader, self._snapshots, name, namespace))
        return {key for key in keys if key.group_kind in WORKLOAD_KINDS}

    def _noting_stale_secrets(self, undo: Undo) -> Undo:
        """A Secret is saved as it was before a write, so its last values were only in the cluster that is lost."""
        if undo.loss.lost_cluster and undo.snapshot:
            saved = secrets_of(undo.snapshot)
            for old in self._olds_in({key.namespace for key in saved}):
                is_later = old.taken_at >= undo.snapshot.taken_at
                if old.changed and is_later and old.uid == dig(saved.get(old.key), "metadata", "uid"):
                    undo.lost[str(old.key)] = (
                        f"The {listed(old.changed)} that {old.key} was given after the snapshot. Set that by hand."
                    )
        return undo

    def _gone_with_namespaces(self, undo: Undo) -> list[Json]:
        """A namespace's snapshot can be older than its deletion, at which the gate saved each Secret."""
        since = undo.loss.since or undo.loss.at - WENT_TOGETHER
        olds = (old for old in self._olds_in(undo.loss.namespaces) if old.taken_at >= since)
        gone = {old.key: old.secret for old in reversed(list(olds)) if old.by == NAMESPACE_CONTROLLER}
        live = self._read(gone)
        return [
            secret
            for key, secret in gone.items()
            if not (dig(secret, "metadata", "ownerReferences") or HELM_RELEASE_NAME in annotations_of(secret))
            if key not in live or is_terminating(live[key]) or RESTORING in annotations_of(live[key])
        ]

    def _of_lost_release(self, undo: Undo) -> list[Json]:
        if not (name := undo.loss.snapshot):
            return []
        olds, live = self._olds_of(self._users(name.release, name.namespace, undo))
        later = (each for each in self._snapshots.names(self._cluster.name, name.ref) if not each.is_set_aside)
        ends = next((each.taken_at for each in later if each.taken_at > max(undo.loss.at, name.taken_at)), None)
        saved = {each.key: each.saved for each in undo.wanted if each.saved}
        return list(as_at_the_loss(saved, olds, live, Period(name.taken_at, undo.loss.at, ends)))

    def _of_kept_volumes(self, undo: Undo) -> list[Json]:
        """A claim names no Secret. Its workload does, and where that has gone too, only the time can tell."""
        found: dict[ObjectKey, Json] = {}
        known = {each.key: dig(each.saved, "metadata", "uid") for each in undo.wanted}
        for claim in (each.key for each in undo.wanted if each.key.group_kind == CLAIM):
            workloads = list(workloads_in(self._reader, [claim.namespace]))
            users = {link.via for link in ClaimTies(ObjectList(map(ManifestObject.of, workloads))).workloads(claim)}
            used = {name for obj in workloads if ObjectKey.of(obj) in users for name in secrets_in(obj)}
            olds = self._olds_in([claim.namespace])
            live = self._read(old.key for old in olds)
            olds = [
                old for old in really_lost(olds, live) if not was_rotated_by_a_delete(old, olds, live, undo.loss.at)
            ]
            near = (old for old in olds if abs(old.taken_at - undo.loss.at) <= WENT_TOGETHER)
            for old in sorted(near, key=lambda old: abs(old.taken_at - undo.loss.at)):
                is_nobodys = old.key not in live and HELM_RELEASE_NAME not in annotations_of(old.secret)
                is_its_key = known.get(old.key) == old.uid or (old.key.name in used if users else is_nobodys)
                if old.deleted and is_its_key:
                    found.setdefault(old.key, old.secret)
        return list(found.values())

    def _lost_values(self, name: str, namespace: str, first: Undo | None) -> list[Undo]:
        users = self._users(name, namespace, first)
        olds, live = self._olds_of(users)
        may_replace_since: datetime | None = _ALWAYS
        is_over = not first or not first.plan().steps
        if first:
            since = first.loss.snapshot.taken_at if first.loss.snapshot else first.loss.at
            theirs = {each.key for each in first.wanted if not is_over and each.key not in live}
            olds = [old for old in olds if old.taken_at >= since and old.key not in theirs]
            # What was rotated before the other loss was undone is what the data that came back knows.
            back = self._read(each.key for each in first.wanted if each.saved).values()
            may_replace_since = max([first.loss.at, *map(created_at, back)]) if is_over else None
        found = recovery(olds, live, may_replace_since)
        lost = {str(key): f"The old values of {key}: {why}." for key, why in self._unopened.items() if users.names(key)}
        # An undo that was killed can have put the values back, and not restarted the Pods that read the others.
        covered = {*map(ObjectKey.of, found.secrets), *(each.key for each in (first.wanted if first else ()))}
        found.secrets += (secret for key, secret in live.items() if is_marked(secret) and key not in covered)
        if not (found.secrets or lost):
            return []
        at = max((old.taken_at for old in found.used), default=self._reader.now)
        sources = listed([self._described(old) for old in found.used])
        undo = self._undo(at, f"old values from {sources}" if found.used else "old values", found.secrets, found.used)
        # Otherwise the first undo waits for the workloads, which need not be the ones that are installed now.
        if is_over:
            undo.dependants |= self._workloads_of(name, namespace)
        undo.lost = lost
        undo.notes += (
            f"{old.key} keeps its newer {listed(sorted(old.lost))}. The older is in {self._described(old)}, "
            "which --snapshot ID --replace puts back."
            for old in found.passed_over
        )
        return [undo]

    def _undo(self, at: datetime, source: str, secrets: list[Json], olds: Sequence[OldSecret]) -> Undo:
        undo = Undo(self._cluster, Loss(at, None, is_chosen=True), None, lambda _: False)
        undo.add_objects(secrets)
        undo.source = source
        undo.old_secrets = {f"{old.key} at {old.taken_at.astimezone(UTC).isoformat()}" for old in olds}
        return undo

    def _described(self, old: OldSecret) -> str:
        found = self._ids.get((old.key, old.taken_at))
        return f"{f'snapshot {found}' if found else 'a parcel'} of {old.taken_at:%Y-%m-%d %H:%M:%S} UTC"

    def _users(self, name: str, namespace: str, first: Undo | None) -> SecretUsers:
        refs = releases_named(self._reader, self._snapshots, name, namespace)
        if not first or not first.snapshot:
            return secret_users(self._reader, name, namespace, refs)
        objects = [each.body for each in first.wanted]
        return secret_users(self._reader, name, namespace, refs, objects, first.snapshot.records)

    def _olds_of(self, users: SecretUsers) -> tuple[list[OldSecret], dict[ObjectKey, Json]]:
        olds = self._olds_in(users.namespaces)
        live = self._read(keys := {old.key for old in olds if users.include(old.secret)})
        return really_lost([old for old in olds if old.key in keys], live), live

    def _olds_in(self, namespaces: Collection[str]) -> list[OldSecret]:
        # Parcels are read first, so that one which remediate moves meanwhile is found in the store.
        waiting = self._reader.once("parcels", lambda: waiting_in_parcels(self._cluster.kube))
        olds = [old for old in waiting if old.key.namespace in namespaces]
        for namespace in namespaces:
            olds += self._reader.once((SECRET, namespace), lambda: list(self._stored_in(namespace)))  # noqa: B023
        return sorted(olds, key=lambda old: old.taken_at)

    def _is_usable(self, name: OldSecretName) -> bool:
        """Two clusters of one name write to one folder, and the other's keys do not open this one's volumes."""
        return self._is_declared_lost or name.may_be_from(origin_of(cluster_uid(self._reader)))

    def _stored_in(self, namespace: str) -> Iterator[OldSecret]:
        """One that does not open must not keep back the others, which can be of another release altogether."""
        for name in filter(self._is_usable, self._archive.names(namespace)):
            self._ids[name.key, name.taken_at] = name.id
            try:
                yield self._archive.read(name, self._identities())
                self._unopened.pop(name.key, None)
            except BadInput as error:
                self._unopened[name.key] = str(error)

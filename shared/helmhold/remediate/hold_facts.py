"""Reads what the cluster says now about the things that a Hold names."""

import contextlib
from collections.abc import Sequence

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Forbidden
from helmhold.guard.pure.answers import has_only_a_deployment
from helmhold.guard.pure.outcomes import HoldFacts
from helmhold.guard.pure.purging import was_shown
from helmhold.guard.remediate.syncs import sync_facts
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.model.base import Json, digest, is_terminating, labels_of
from helmhold.model.bursts import home_of
from helmhold.model.case import ObjectRef, Operation, Release, Rule
from helmhold.model.history import History
from helmhold.model.hold import Answer, Hold
from helmhold.model.kept import KeptVolume
from helmhold.model.names import PAUSED
from helmhold.model.patches import merged
from helmhold.model.policy import Mode, Protect, Protection
from helmhold.recovery.snapshotting import records_state
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.listed import managers_named
from helmhold.releases.pure.state import deployment_of, protection_in
from helmhold.releases.reader import ClusterReader


def hold_facts(reader: ClusterReader, holds: Holds, hold: Hold) -> HoldFacts:
    spec = hold.spec
    # Managers before records: a finished uninstall clears the manager's status last, and read
    # the other way round it would look like a revert.
    managers = managers_of(reader, hold)
    undeleted = reader.incarnations(spec.deletions)
    histories = [history_of(reader, release) for release in spec.local_releases]
    history = next(iter(histories), None)
    protections = [] if hold.closed else protections_of(reader, hold, histories, managers)
    handing_over = managers[0] if managers and hold.answer == Answer.HAND_OVER else None
    disowning = hold.answer == Answer.HAND_OVER and has_only_a_deployment(hold)
    return HoldFacts(
        history=history,
        records_state=digest([records_state(each) for each in histories if each], *sorted(spec.joined or ()))
        if any(histories)
        else None,
        managers=managers,
        hand_over_related=reader.existing(handing_over.manager.hand_over_related(handing_over.obj))
        if handing_over
        else None,
        deleted=undeleted.get(spec.deleted) if spec.deleted else None,
        also_deleted=[obj for ref, obj in undeleted.items() if ref != spec.deleted],
        wanted_again=[
            ref.uid for ref, obj in undeleted.items() if not hold.closed and _is_wanted_again(reader, hold, obj)
        ],
        can_inspect=True,
        keep=min(each.keep_volumes_for for each in protections) if protections else None,
        unpurged=[kept.volume for kept in volumes_to_purge(reader, hold)],
        siblings=[other for other in holds.related_to(spec) if other.id != hold.id],
        unprotected=_unprotected(protections[0]) if spec.release and len(protections) == 1 else None,
        is_still_deployed=bool(disowning and history and deployment_of(reader.record(history.newest))),
        sync=sync_facts(reader, hold, managers[0]) if managers and spec.rule == Rule.SYNC_DROPS_DATA else None,
    )


def managers_of(reader: ClusterReader, hold: Hold) -> list[Managed]:
    # Where only our pause remembers a manager's release, an open Hold must go on remembering once it is lifted.
    def reminder(ref: ObjectRef) -> Json:
        return {} if hold.closed else {"metadata": {"annotations": {PAUSED: hold.spec.subject_of(ref)}}}

    found = reader.incarnations(hold.spec.managers)
    return [reader.managed(obj, before=merged(obj, reminder(ref))) for ref, obj in found.items()]


def volumes_to_purge(reader: ClusterReader, hold: Hold) -> list[KeptVolume]:
    if hold.closed or hold.spec.operation != Operation.PURGE:
        return []
    return [kept for kept, _ in KeptVolumes(reader.kube).all() if was_shown(hold.spec, kept)]


def _is_wanted_again(reader: ClusterReader, hold: Hold, obj: Json) -> bool:
    for manager in MANAGERS.values():
        key = manager.applier_of(obj)
        with contextlib.suppress(Forbidden):
            if key and not is_terminating(obj):
                appliers = reader.existing([key]).values() if key.namespace else managers_named(reader, key)
                if any(manager.has_stopped_pruning(applier, obj, hold.spec.requester) for applier in appliers):
                    return True
    return False


def history_of(reader: ClusterReader, release: Release) -> History | None:
    """None once the release is uninstalled, even if another has been installed under its name."""
    history = reader.history(release.ref)
    if not history or not history.installed:
        return None
    if history.continues(release.records):
        return history
    return history if reader.record(history.running).first_deployed == release.installed_at else None


def protections_of(
    reader: ClusterReader, hold: Hold, histories: Sequence[History | None], managers: Sequence[Managed]
) -> list[Protection]:
    records = {history.ref: [history.newest.labels] for history in histories if history}
    # The labels that selected a release's approvers go on protecting the data that it has left.
    inherited = [quorum.labels for quorum in hold.spec.quorums or ()]
    found = []
    for release in hold.spec.releases:
        own = [managed for managed in managers if managed.ref == release.manager]
        labels = [
            *(labels_of(managed.obj) for managed in own),
            *([] if release.remote else records.get(release.ref, [])),
            *(inherited if release.uninstalled else []),
        ]
        local = [] if release.remote else [release.namespace, release.ref.home]
        namespaces = [reader.namespace(name) for name in (*local, *(managed.ref.namespace for managed in own))]
        found.append(protection_in(reader.policy, reader.cluster.name, release.namespace, labels, namespaces))
    home = home_of(hold.spec)
    return found or [protection_in(reader.policy, reader.cluster.name, home, inherited, [reader.namespace(home)])]


def _unprotected(protection: Protection) -> str | None:
    if protection.protect == Protect.NEVER:
        return f"the release is no longer protected, by {protection.source}"
    return "helmhold is now in observe mode" if protection.mode == Mode.OBSERVE else None

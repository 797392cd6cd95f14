"""Takes and checks the snapshots without which no yes to a Hold counts."""

import logging
from collections.abc import Callable, Iterable

from helmhold.adapters.kubernetes import Conflict
from helmhold.adapters.store import StoreError
from helmhold.holds.subjects import history_of, is_worth_saving, manager_of
from helmhold.model.decision import BY_POLICY, Answer, Decision
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import Hold
from helmhold.model.hold_status import NO_ANSWER
from helmhold.model.keys import NAMESPACE
from helmhold.model.manifest import BrokenManifest
from helmhold.model.names import PROTECT
from helmhold.model.policy import Protect
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.remediate.hold_facts import state_of_records
from helmhold.remediate.outcomes import HoldFacts
from helmhold.snapshots.namespaces import namespaces_left_behind, namespaces_with_no_release
from helmhold.snapshots.snapshotter import Snapshotter

log = logging.getLogger(__name__)


class HoldSnapshots:
    def __init__(self, cluster: GuardedCluster, snapshotter: Snapshotter, record: Callable[..., None]) -> None:
        """`record` writes fields of a Hold's status."""
        self._cluster = cluster
        self._snapshotter = snapshotter
        self._record = record

    def _snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> dict[str, object]:
        """The fields of the status that name the new snapshots."""
        spec = hold.spec
        namespaces = [ref.name for ref in spec.deletions if ref.group_kind == NAMESPACE]
        taken = [
            self._snapshotter.take_noting_gaps(
                history,
                [reader.managed(obj) for obj in [manager_of(reader, release)] if obj],
                spec.all_stakes.data,
                namespaces,
            )
            for release in spec.local_releases
            if (history := history_of(reader, release)) and is_worth_saving(hold, history)
        ]
        if not taken:
            raise Conflict(409, "the records went while they were being read")
        first, *others = (name.id for name, _ in taken)
        log.info("remediate: snapshot %s of %s is verified", first, spec.subject)
        return {
            "snapshot": first,
            "other_snapshots": tuple(others),
            "snapshot_of": facts.records_state,
            "snapshot_error": None,
            "verified_for": _verified_for(hold),
            "unsaved": tuple(sorted({kind for _, kinds in taken for kind in kinds})),
        }

    def save_namespaces(self, names: Iterable[str]) -> None:
        """No answer waits for these, so a failure only leaves `undo` to say that the rest of a namespace is lost."""
        for name in names:
            try:
                self._snapshotter.take_of_namespace(name)
            except HelmholdError as error:
                log.warning("no snapshot of namespace %s: %s", name, error)

    def _saved_namespaces_whole(self, hold: Hold) -> bool:
        """The policy says yes only to what can be undone. Either kind of gap makes the Hold ask a person."""
        try:
            gaps = [self._snapshotter.take_of_namespace(name) for name in namespaces_with_no_release(hold)]
        except Conflict:
            raise
        except HelmholdError as error:
            self._record(hold, snapshot_error=str(error))
            return False
        if unsaved := {kind for kinds in gaps for kind in kinds}:
            self._record(hold, unsaved=tuple(sorted(unsaved)))
        return not unsaved

    def take(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        try:
            fields = self._snapshot(hold, facts, reader)
        except HelmholdError:
            # A release that is uninstalled meanwhile is no failure of the store, and must page nobody.
            if self._what_is_left(hold)[0] != facts.records_state:
                raise Conflict(409, "the records changed while they were being read") from None
            raise
        self._record(hold, **fields)

    def refresh(self, take_again: bool, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> None:
        if fields := self._fresh_snapshot(hold, facts, reader) if take_again else None:
            self._record(hold, refreshed=True, **fields)
        elif self._is_in_store(hold, has_not_begun=take_again):
            self._record(hold, refreshed=True, verified_for=_verified_for(hold), snapshot_error=None)
        self.save_namespaces(namespaces_left_behind(hold) if take_again else ())

    def _fresh_snapshot(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> dict[str, object] | None:
        """Secrets can change while a Hold waits. None if the earlier snapshot has to do."""
        try:
            fields = self._snapshot(hold, facts, reader)
        except (Conflict, BrokenManifest):
            raise
        except HelmholdError as error:
            log.warning("Hold %s: no new snapshot: %s", hold.id, error)
            return None
        # A yes that waits for no snapshot can have let the operation begin meanwhile.
        return fields if self._what_is_left(hold) == (facts.records_state, len(facts.undeleted)) else None

    def _what_is_left(self, hold: Hold) -> tuple[str | None, int]:
        """The state of the Hold's records now, and how many of the objects that it would delete are left."""
        reader = ClusterReader(self._cluster)
        undeleted = reader.incarnations(hold.spec.deletions)
        return state_of_records(hold, [history_of(reader, each) for each in hold.spec.local_releases]), len(undeleted)

    def _is_in_store(self, hold: Hold, has_not_begun: bool = True) -> bool:
        """If not, the Hold goes back to having no snapshot, which says why it waits and makes each tick try again."""
        try:
            self._snapshotter.verify([release.ref for release in hold.spec.local_releases], hold.status.snapshots)
        except StoreError as error:
            log.warning("Hold %s: %s", hold.id, error)
            lost: dict[str, object] = {"snapshot": None, "other_snapshots": (), "snapshot_of": None}
            # A yes from version 0.1 whose operation has begun is left in force, or that would stop halfway.
            verified_for = NO_ANSWER if has_not_begun else hold.status.verified_for
            self._record(hold, **lost, snapshot_error=str(error), verified_for=verified_for)
            return False
        return True

    def approve_by_policy(self, hold: Hold, reader: ClusterReader) -> None:
        if not self._saved_namespaces_whole(hold):
            return
        # The snapshot can be from before a restart.
        if self._is_in_store(hold):
            by = f"{PROTECT}={Protect.UNDO}"
            yes = Decision(answer=Answer.APPROVE, by=by, via=BY_POLICY, at=reader.now, round=hold.spec.round)
            self._cluster.holds.decide(hold, yes)
        self.save_namespaces(namespaces_left_behind(hold))


def _verified_for(hold: Hold) -> str:
    """The status is written only if the Hold has not changed, so this cannot vouch for an answer that came later."""
    is_yes = hold.given and hold.given.answer in (Answer.APPROVE, Answer.HAND_OVER)
    return hold.given.id if hold.given and is_yes else NO_ANSWER

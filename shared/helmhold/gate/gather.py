"""Reads the facts that the rules ask for, each at most once and none before it is asked for."""

from collections.abc import Collection, Iterator
from datetime import datetime

from helmhold.adapters.hold_objects import data_namespaces
from helmhold.adapters.records import RecordGone
from helmhold.gate.admission import AdmissionRequest, removal_includes
from helmhold.gate.attempts.deletions import (
    deletion_attempt,
    record_deletion_attempt,
    volume_update_attempt,
)
from helmhold.gate.attempts.parts import orphaning
from helmhold.gate.attempts.releases import replacement_attempt, risk_attempts, uninstall_attempt
from helmhold.gate.attempts.syncs import has_guarded_data
from helmhold.gate.attempts.upgrades import upgrade_attempt
from helmhold.gate.facts import RequestType, UnseenMark
from helmhold.gate.rulings import Admit
from helmhold.gate.verdict import Attempt
from helmhold.managers import MANAGERS, PRUNERS
from helmhold.managers.base import Managed, object_ref
from helmhold.migrate.gather import values_to_carry
from helmhold.model.base import Json, annotations_of, is_terminating, lazy
from helmhold.model.case import Case
from helmhold.model.history import History
from helmhold.model.hold import Hold
from helmhold.model.keys import SERVICE, STATEFUL_SET, Kind, ObjectKey, ReleaseRef
from helmhold.model.names import DELETING, HELM_RELEASE_NAME, LEARNING
from helmhold.model.record import RecordHead, Status
from helmhold.releases.locating import release_named_nearby, releases_around
from helmhold.releases.outside import family_in
from helmhold.releases.reader import ClusterReader


class LiveFacts:
    def __init__(self, reader: ClusterReader, request: AdmissionRequest, after_refusal: bool = False) -> None:
        """`after_refusal` changes only the order of the reads: the rest of that uninstall is likely to come next."""
        self.request = request
        self._head = RecordHead.of(request.obj)
        self.type = RequestType.of(request, self._head)
        self._reader = reader
        self._records = reader.records
        self._holds = reader.cluster.holds
        self._after_refusal = after_refusal
        self._related: dict[str, list[Hold]] = {}
        self._attempts: dict[frozenset[ReleaseRef], Attempt | None] = {}

    @property
    def now(self) -> datetime:
        return self._reader.now

    def holds_related_to(self, case: Case) -> list[Hold]:
        if case.hold_id not in self._related:
            found = self._holds.related_to(case)
            # An approval of another release's removal can have shown this object too, as when its CRD goes.
            if case.deleted and (homes := data_namespaces(case)):
                found += [hold for home in homes[:2] for hold in self._reader.holds_with_data_in(home)]
            self._related[case.hold_id] = list({hold.id: hold for hold in found}.values())
        return self._related[case.hold_id]

    def approvals_used(self, ruling: Admit) -> list[Hold]:
        """The approvals under which the request is admitted. The rules have read them already."""
        used = [
            hold
            for attempt, found in ruling.passed
            if found.approvals
            for hold in self.holds_related_to(attempt.case)
            if hold.id in found.approvals
        ]
        # An approval that comes while Helm is still running finds no mark to admit, because that was refused.
        if self.type in (RequestType.OBJECT_DELETE, RequestType.HOOK_CREATE):
            used += self.refused_uninstalls
        return list({hold.id: hold for hold in used if hold.approves(self.now)}.values())

    def approved_removals(self) -> Iterator[tuple[History, list[Hold]]]:
        """For a hook: each release whose uninstall it is part of, with the approvals of that uninstall."""
        approvals = {
            mark.ref: filter(None, map(self._holds.get, mark.admitted_by))
            for mark in self._marks
            if self._includes_it(mark)
        }
        found = {ref: list(holds) for ref, holds in approvals.items()}
        # An approval that comes while Helm is still running finds no mark to admit, because that was refused.
        for hold in self.refused_uninstalls:
            if hold.spec.release and hold.approves(self.now):
                found.setdefault(hold.spec.release.ref, []).append(hold)
        for ref, holds in found.items():
            if history := self._records.history(ref):
                yield history, holds

    def hold_of(self, case: Case) -> Hold | None:
        return self._holds.get(case.hold_id)

    def attempt(self, leaving: Collection[ReleaseRef] = ()) -> Attempt | None:
        if (key := frozenset(leaving)) not in self._attempts:
            self._attempts[key] = self._attempt(leaving)
        return self._attempts[key]

    def _attempt(self, leaving: Collection[ReleaseRef]) -> Attempt | None:
        reader, request = self._reader, self.request
        match self.type:
            case RequestType.NEW_RECORD if self.history:
                return upgrade_attempt(reader, self.history, self.head, request.obj, request.user)
            case RequestType.MARK if self.history:
                return uninstall_attempt(reader, self.history, request.user, self.head.writer)
            case RequestType.RECORD_DELETE if self.history:
                return record_deletion_attempt(reader, request.obj, self.head, self.history, request.user)
            case RequestType.VOLUME_UPDATE:
                return volume_update_attempt(reader, request.old or {}, request.obj, request.user)
            case RequestType.OBJECT_DELETE:
                if Kind.of(request.obj) == SERVICE:
                    # An uninstall that is approved while Helm runs has no mark, and its Hold may lack the address.
                    leaving = {*leaving, *(h.spec.release.ref for h in self.refused_uninstalls if h.spec.release)}
                attempt = deletion_attempt(reader, request.obj, request.user, leaving)
                return orphaning(attempt) if attempt and request.orphans_dependents else attempt
        return None

    @property
    def replacement(self) -> Attempt | None:
        return replacement_attempt(self._reader, self.head, self.request.obj, self.request.user)

    @property
    def holds_that_delete(self) -> list[Hold]:
        return self._holds.matching(DELETING)

    @property
    def values_to_carry(self) -> Json:
        return values_to_carry(self._reader, self.holds_that_delete, self.request.obj)

    @lazy
    def managed(self) -> Managed:
        stored = self.request.old or {}
        # With a status subresource, the status in a write to the main resource is not what gets stored.
        status = {"status": stored.get("status")} if MANAGERS[Kind.of(stored)].has_status_subresource else {}
        return self._reader.managed(self.request.obj | status, before=stored)

    @property
    def has_guarded_data(self) -> bool:
        return has_guarded_data(self._reader, self.managed)

    @lazy
    def risk_attempts(self) -> list[Attempt]:
        return risk_attempts(self._reader, self.managed, self.request.user)

    @property
    def head(self) -> RecordHead:
        assert self._head
        return self._head

    @lazy
    def stored_head(self) -> RecordHead:
        stored = RecordHead.of(self.request.old or {})
        assert stored
        return stored

    @lazy
    def history(self) -> History | None:
        return self._records.history(self.head.ref, [self.head.key.group_kind])

    @lazy
    def refusing_holds(self) -> list[Hold]:
        """Those of the record's release, whichever of its records was refused."""
        return self._holds.refusing(self.head.ref)

    @property
    def learning_hold(self) -> Hold | None:
        # This label is never announced, but a migration has put a placeholder in the record's place by then.
        find = self._holds.matching if self._reader.kube.metadata(self.head.key) else self._holds.labelled
        waiting = (hold for hold in find(LEARNING) if hold.is_migrating)
        return next((h for h in waiting if h.status.migration and h.status.migration.blocker == self.head.key), None)

    @lazy
    def refused_marks(self) -> list[Hold]:
        # No refusal stands once a later uninstall has been let through.
        if not self.history or self.history.being_removed:
            return []
        holds = (hold for hold in self.refusing_holds if _is_unchanged_since_refusal(hold, self.history))
        return sorted(holds, key=lambda hold: not hold.approves(self.now))

    @lazy
    def refused_uninstalls(self) -> list[Hold]:
        if self._after_refusal and (found := self._read_refusals()) and not any(h.approves(self.now) for h in found):
            return found
        # Remediate writes the Hold before it repairs a mark, so with the marks read first one of the two is seen.
        _ = self._marks
        # Another release that lists the object too can still stop an admitted uninstall from taking it. But if the
        # cache has missed that refusal, nothing goes that was not let go already.
        return self._read_refusals(live=not self._is_part_of_admitted_uninstall())

    def _is_part_of_admitted_uninstall(self) -> bool:
        """For an object that is no data, by a live read of the release that it names."""
        if self.type != RequestType.OBJECT_DELETE or self.can_be_held_alone:
            return False
        near = release_named_nearby(self._reader, self.request.obj)
        return any(history.being_removed and self._includes_it(history.newest) for history in near)

    def _read_refusals(self, live: bool = True) -> list[Hold]:
        key, cluster = ObjectKey.of(self.request.obj), self._reader.cluster
        near = cluster.refusals.including(key, cluster.kube, self._records, cluster.hold_directory, live)
        in_force = (hold for hold in near if hold.approves(self.now) or hold.refuses(self.now))
        return [hold for hold in in_force if self._refused_uninstall_includes_it(hold)]

    def _refused_uninstall_includes_it(self, hold: Hold) -> bool:
        refused, release = hold.spec.last_refusal, hold.spec.release
        if not refused or not refused.record or not release:
            return False
        history = self._records.history(release.ref)
        return bool(history and _is_unchanged_since_refusal(hold, history) and self._includes_it(history.newest))

    @lazy
    def unseen_marks(self) -> list[UnseenMark]:
        if self._head:
            histories = [self.history] if self.history and self.history.marked_unseen else []
        else:
            marks = (mark for mark in self._marks if not mark.admitted and self._includes_it(mark))
            found = ((mark, self._records.history(mark.ref, [mark.key.group_kind])) for mark in marks)
            histories = [history for mark, history in found if history and history.newest.uid == mark.uid]
        return [UnseenMark(each.newest, self._unseen_uninstall(each)) for each in histories]

    def _unseen_uninstall(self, history: History) -> Attempt:
        """Every delete of that uninstall asks for this, and its cost grows with the release, so they share it.

        It has a reader of its own, because this request's may have read something before the others arrived.
        """
        cluster, user = self._reader.cluster, self.request.user
        records = tuple((head.uid, head.resource_version) for head in history.heads)
        return cluster.kube.shared.read(
            (records, user), lambda: uninstall_attempt(ClusterReader(cluster), history, user, history.newest.writer)
        )

    @lazy
    def _marks(self) -> list[RecordHead]:
        """The marks that could be of an uninstall that includes the object. Each has been read just now."""
        obj, index = self.request.obj, self._reader.cluster.index
        # A hook names no release and has no age, so nothing narrows the search.
        if self.type == RequestType.HOOK_CREATE:
            return self._records.marked()
        near = release_named_nearby(self._reader, obj)
        # Data must not depend on what its metadata says.
        if self.can_be_held_alone or (index.is_following and not near):
            if (around := releases_around(self._reader, obj)) is None:
                return self._records.marked()
            near = [*near, *around]
        # Another release can list the object too, as after --take-ownership.
        if index.is_following:
            hinted = (self._reader.kube.metadata(mark.key) for mark in index.unseen_marks() if self._includes_it(mark))
            others = [head for found in hinted if (head := RecordHead.of(found or {}))]
        else:
            others = self._records.marked_near(annotations_of(obj).get(HELM_RELEASE_NAME, ""))
        heads = {head.uid: head for head in (*others, *(history.newest for history in near))}
        return [head for head in heads.values() if head.status == Status.UNINSTALLING]

    def _includes_it(self, head: RecordHead) -> bool:
        try:
            contents = self._reader.record(head)
        except RecordGone:
            return False
        # A record that cannot be read must not stop every other release's deletes.
        names_it = annotations_of(self.request.obj).get(HELM_RELEASE_NAME) == head.ref.name
        return (names_it and head.ref in self._reader.unreadable) or removal_includes(contents, self.request)

    @lazy
    def holds_of_manager(self) -> list[Hold]:
        obj = self.request.obj
        manager = MANAGERS.get(Kind.of(obj))
        return (
            self._holds.about([object_ref(obj), *manager.claims(obj)]) if manager and manager.pause.is_set(obj) else []
        )

    @property
    def can_be_held_alone(self) -> bool:
        kind = Kind.of(self.request.obj)
        is_known = kind in (*self._reader.policy.all_data_kinds, STATEFUL_SET, *MANAGERS, *PRUNERS)
        return is_known or family_in(self._reader, kind) is not None

    @property
    def namespace_is_terminating(self) -> bool:
        name = ObjectKey.of(self.request.obj).namespace
        return bool(name) and is_terminating(self._reader.namespace(name))


def _is_unchanged_since_refusal(hold: Hold, history: History | None) -> bool:
    """A newer record is a fix-forward upgrade, whose own deletes and hooks must run."""
    refused = hold.spec.last_refusal
    return bool(history and refused and refused.record == history.newest.uid and not history.being_removed)

"""Plans and carries out the undo that a Hold asks for, with helmhold's roles and the cluster's own key."""

import contextlib
import functools
import logging
import threading

from cachetools import TTLCache

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict, Unreachable
from helmhold.holds.conditions import conditions_of, trouble_to_report
from helmhold.holds.undoing import CLICKED, undo_case, undo_ending, why_no_question
from helmhold.model.errors import BadInput, HelmholdError, Refused
from helmhold.model.hold import Hold, Refusal
from helmhold.model.hold_status import Outcome, Pause, State
from helmhold.model.keys import CLAIM
from helmhold.model.quorum import beyond
from helmhold.model.undoing import UNDO_INBOX, Undoing, UndoPart, UndoRequest
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests
from helmhold.remediate.undo_quorums import undo_quorums
from helmhold.remediate.undo_rounds import matching, take_rounds, without_values
from helmhold.rewind.search import RewindSearch
from helmhold.snapshots.own_archive import OwnReader, OwnSnapshots
from helmhold.undo.gather import Undo
from helmhold.undo.search import UndoSearch
from helmhold.writing.plan import Plan

log = logging.getLogger(__name__)

_TRIES = 8
# etcd takes 1.5 MiB, and the run's memory has to fit in as well.
_LARGEST_PLAN_BYTES = 800_000
_BY_HAND = "run `helmhold undo` with --store and --key-file"
_NEEDS_RBAC = f"helmhold's roles do not allow it to undo. Set rbac.migrate: true in its chart, or {_BY_HAND}"


class Undoer:
    def __init__(self, cluster: GuardedCluster, snapshots: OwnSnapshots) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._holds = Holds(cluster.kube)
        # By the Hold's UID and round. It only saves a search, which reads and decrypts snapshots, in each round.
        self._found: TTLCache[tuple[str, int], list[Undo]] = TTLCache(8, 600)
        self._guard = threading.Lock()

    def open(self, request: UndoRequest, user: str, occasion: str) -> Hold:
        """Asked again for the same occasion, it returns the same Hold, even if that has ended."""
        case, lasts = undo_case(self._cluster.name, request, user, occasion), self._cluster.policy.approval_lasts
        return self._holds.get(case.hold_id) or HoldOpener(self._holds).open(
            case, Refusal(at=self._holds.now(), by=user), lasts
        )

    def advance(self, hold: Hold) -> Hold | None:
        """One stage, or a few rounds. Its write to the Hold is the event that brings the next."""
        request = hold.spec.undo
        assert request
        if hold.id == UNDO_INBOX:
            self.open(request, hold.spec.requester, hold.spec.target.removeprefix(CLICKED))
            self._holds.delete(hold)
            return None
        try:
            return self._advance(hold, request)
        except Conflict:
            return self._holds.get(hold.id)

    def _advance(self, hold: Hold, request: UndoRequest) -> Hold:
        if ending := undo_ending(hold, self._holds.now()):
            return self._end(hold, *ending)
        if not (undoing := hold.status.undo):
            return self._plan(hold, request)
        if not undoing.has_begun and not hold.approves(self._holds.now()):
            return self._record(hold)
        try:
            return self._carry_on(hold, request, undoing) if undoing.has_begun else self._begin(hold, request, undoing)
        except Conflict:
            raise
        except HelmholdError as error:
            # The store or the API server may be back by the next tick.
            latest = self._holds.get(hold.id) or hold
            return self._record(latest, blocked=trouble_to_report(hold.status.blocked, without_values(error)))

    def _plan(self, hold: Hold, request: UndoRequest) -> Hold:
        try:
            if not self._cluster.kube.may("create", CLAIM, ""):
                raise Refused(_NEEDS_RBAC)
            reader = OwnReader(self._snapshots)
            search = self._search(reader)
            undos = search.undos(request)
            plans = search.plans(request, undos)
            for plan in plans[-1:]:
                plan.notes += reader.cautions()
            parts = tuple(UndoPart(plan=each) for each in search.shown(request, undos, plans))
            undoing = Undoing(cluster=self._cluster.name, parts=parts)
            if len(undoing.model_dump_json()) > _LARGEST_PLAN_BYTES:
                raise Refused(f"the plan is too large for a Hold. Undo one release at a time, or {_BY_HAND}")
            hold = self._with_quorums(hold, request, undos, plans)
        except (Conflict, Unreachable):
            raise
        except HelmholdError as error:
            undoing = Undoing(cluster=self._cluster.name, problem=str(error), is_refusal=isinstance(error, Refused))
        if reason := why_no_question(request, undoing):
            return self._end(hold, State.WITHDRAWN, reason, undo=undoing)
        return self._record(hold, undo=undoing)

    def _with_quorums(self, hold: Hold, request: UndoRequest, undos: list[Undo], plans: list[Plan]) -> Hold:
        reader, user = ClusterReader(self._cluster), hold.spec.requester
        wanted = despite_broken_manifests(lambda: undo_quorums(reader, request, undos, plans, user))
        stored = hold.spec.quorums or ()
        is_current = not beyond(stored, wanted) and not beyond(wanted, stored)
        return hold if is_current else self._holds.set_quorums(hold, wanted)

    def _begin(self, hold: Hold, request: UndoRequest, undoing: Undoing) -> Hold:
        """The cluster and the policy can both have changed while the plan waited for its yes."""
        try:
            found = self._search().undos(request)
        except (BadInput, Refused) as error:
            return self._end(hold, State.WITHDRAWN, f"nothing was changed, because {error}")
        undos = [undo for shown in undoing.plans if (undo := matching(shown, found))]
        if len(undos) < len(undoing.plans):
            return self._end(hold, State.WITHDRAWN, "the cluster has changed since the plan was shown, so ask again")
        hold = self._with_quorums(hold, request, undos, [each.plan() for each in undos])
        if not hold.approves(self._holds.now()):
            return self._record(hold)
        with self._guard:
            self._found[hold.uid, hold.spec.round] = undos
        log.info("remediate: undoing %s for Hold %s", request, hold.id)
        begun = undoing.model_copy(update={"has_begun": True})
        return self._carry_on(hold, request, begun)

    def _carry_on(self, hold: Hold, request: UndoRequest, undoing: Undoing, first: int = 0) -> Hold:
        number, *later = (at for at, each in enumerate(undoing.parts) if each.shortfalls is None and at >= first)
        part = undoing.parts[number]
        # A kill between a write and its record must not end in "Nothing was changed".
        in_doubt = part.model_copy(update={"memory": part.memory.model_copy(update={"may_have_written": True})})
        hold = self._record(hold, undo=_with_part(undoing, number, in_doubt), blocked=hold.status.blocked)

        def tell(line: str) -> None:
            nonlocal undoing
            undoing = undoing.model_copy(update={"told": tuple(dict.fromkeys((*undoing.told, line)))})
            self._record_anyway(hold, undo=_with_part(undoing, number, in_doubt))

        part, awaited = take_rounds(self._cluster, self._snapshots, part, self._undos_of(hold, request), tell)
        if awaited:
            # Left in doubt, the status is the same from one idle round to the next, and so wakes nobody.
            part = part.model_copy(update={"memory": part.memory.model_copy(update={"may_have_written": True})})
        undoing = _with_part(undoing, number, part)
        if awaited and awaited.lets_others_go_first and later:
            hold = self._record_anyway(hold, undo=undoing, blocked=hold.status.blocked)
            return self._carry_on(hold, request, undoing, later[0])
        return self._record_anyway(hold, undo=undoing, blocked=f"Waiting for {awaited.awaited}." if awaited else None)

    def _undos_of(self, hold: Hold, request: UndoRequest) -> list[Undo]:
        with self._guard:
            found = self._found.get((hold.uid, hold.spec.round))
        if found is None:
            found = []
            # The name of a claim leads to nothing once its volume is back in use.
            with contextlib.suppress(BadInput, Refused):
                found = self._search().undos(request)
        with self._guard:
            self._found[hold.uid, hold.spec.round] = found
        return found

    def _search(self, reader: OwnReader | None = None) -> UndoSearch:
        return RewindSearch(self._cluster, reader or self._snapshots, functools.cache(self._snapshots.key.identities))

    def _end(self, hold: Hold, state: State, reason: str, **fields: object) -> Hold:
        with self._guard:
            self._found.pop((hold.uid, hold.spec.round), None)
        return self._record(hold, outcome=Outcome(state=state, at=self._holds.now(), reason=reason), **fields)

    def _record(self, hold: Hold, **fields: object) -> Hold:
        now, usual = self._holds.now(), {"pause": Pause.NOT_NEEDED, "opened_at": hold.opened_at, "blocked": None}
        after = hold.model_copy(update={"stored_status": hold.status.model_copy(update=usual | fields)})
        status = after.status.model_copy(update={"state": after.state(now), "conditions": conditions_of(after, now)})
        return hold if status == hold.stored_status else self._holds.set_status(hold, status)

    def _record_anyway(self, hold: Hold, **fields: object) -> Hold:
        """What has been done is worth recording, although somebody has written to the Hold meanwhile."""
        for _ in range(_TRIES):
            latest = self._holds.get(hold.id)
            if not latest or latest.closed or (latest.uid, latest.spec.round) != (hold.uid, hold.spec.round):
                break
            with contextlib.suppress(Conflict):
                return self._record(latest, **fields)
        raise Conflict(409, f"Hold {hold.id} has changed")


def _with_part(undoing: Undoing, number: int, part: UndoPart) -> Undoing:
    return undoing.model_copy(update={"parts": (*undoing.parts[:number], part, *undoing.parts[number + 1 :])})

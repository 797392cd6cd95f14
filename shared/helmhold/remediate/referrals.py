"""Asks a Hold's question in the clusters that have its releases, and brings the answer back."""

import contextlib
import logging
from collections.abc import Sequence

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import ApiError, Conflict, Forbidden, Kube, Unreachable
from helmhold.adapters.other_clusters import other_cluster
from helmhold.adapters.records import Records
from helmhold.adapters.registration import is_registered, registered_as
from helmhold.gate.attempts.releases import uninstall_attempt
from helmhold.gate.verdict import Action, case_to_hold, verdict
from helmhold.holds import referring
from helmhold.managers.base import Managed
from helmhold.managers.roles import DeployingRemotely
from helmhold.model.case import Release
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.hold import Hold, Refusal
from helmhold.model.hold_status import Outcome, Referral, ReferredHold, State
from helmhold.model.keys import KubeconfigRef
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests

log = logging.getLogger(__name__)

_TRIES = 4


def refer(kube: Kube, hold: Hold, managers: Sequence[Managed]) -> None:
    holds, before = Holds(kube), hold.status.referral
    earlier = before.holds if before else ()
    asked, problem = _ask_all(kube, hold, managers, earlier) if referring.follows_referral(hold) else ([], None)
    current = {_place(note): note for note, _ in asked}
    if problem:
        current = {_place(note): note for note in earlier} | current
    elif answer := referring.answer_to_follow(hold, [there for _, there in asked], kube.now()):
        # The answer is stored first, or the Hold would seem for a moment to need one of its own.
        hold = holds.decide(hold, answer.decision, answer.agreements)
    for note in (note for note in earlier if _place(note) not in current):
        _withdraw(kube, note, hold)
    referral = Referral(holds=tuple(current.values()), problem=problem)
    if referral != before:
        holds.set_status(hold, hold.status.model_copy(update={"referral": referral}))


def _place(note: ReferredHold) -> tuple[KubeconfigRef, str]:
    return note.kubeconfig, note.hold


def _ask_all(
    kube: Kube, hold: Hold, managers: Sequence[Managed], earlier: Sequence[ReferredHold]
) -> tuple[list[tuple[ReferredHold, Hold]], str | None]:
    """It stops at the first cluster that cannot be asked, and says why."""
    asked: list[tuple[ReferredHold, Hold]] = []
    kubeconfigs = {each.ref: _kubeconfig_of(each) for each in managers}
    for release in hold.spec.releases:
        try:
            if hold.answer and release.manager not in kubeconfigs:
                continue
            if not release.manager or not (ref := kubeconfigs.get(release.manager)):
                raise Refused("its credentials are not in a Secret")
            there = _hold_there(other_cluster(kube, ref), hold, release, [e for e in earlier if e.kubeconfig == ref])
        except HelmholdError as error:
            log.info("Hold %s cannot ask in %s: %s", hold.id, release.remote, error)
            return asked, f"{release.remote}: {_cause(error)}"
        if there:
            is_answered = referring.is_answered(there, kube.now())
            note = ReferredHold(cluster=there.spec.cluster, hold=there.id, kubeconfig=ref, is_answered=is_answered)
            asked.append((note, there))
            if referring.is_neglected(there, kube.now()):
                return asked, f"{release.remote}: its helmhold has not taken up Hold {there.id}"
    return asked, None


def _cause(error: HelmholdError) -> str:
    """Whoever wrote the kubeconfig chose the server, so nothing that it said goes into the Hold."""
    if isinstance(error, Forbidden):
        return "the manager's credentials may not read the release and open a Hold"
    return "it cannot be reached" if isinstance(error, Unreachable | ApiError) else str(error)


def _hold_there(kube: Kube, hold: Hold, release: Release, earlier: Sequence[ReferredHold]) -> Hold | None:
    """None if that cluster would let the uninstall pass unasked."""
    known = (there for note in earlier if (there := Holds(kube).get(note.hold)))
    if found := next((there for there in known if referring.still_asks(there, hold, release)), None):
        return found
    if hold.answer:
        return None
    if not is_registered(kube, "webhooks"):
        raise Refused("it has no helmhold")
    name, policy = registered_as(kube)
    cluster = GuardedCluster(name, kube, Records(kube), policy)
    return despite_broken_manifests(lambda: _open(ClusterReader(cluster), hold, release))


def _open(reader: ClusterReader, hold: Hold, release: Release) -> Hold | None:
    holds, history, user = Holds(reader.kube), reader.records.history(release.ref), hold.spec.requester
    if not history or not history.installed:
        return None
    attempt = uninstall_attempt(reader, history, user, "")
    # An approval that is already there was given for something else, and says nothing about our Hold.
    found = verdict(attempt, [], reader.now)
    if found.action == Action.REPORT:
        raise Refused("its helmhold only observes")
    if found.action == Action.ADMIT or case_to_hold(attempt).automatic:
        return None
    case = referring.referred_case(hold, attempt.case)
    return HoldOpener(holds).open(case, Refusal(at=reader.now, by=user), reader.policy.approval_lasts)


def _withdraw(kube: Kube, note: ReferredHold, hold: Hold) -> None:
    """If this fails the question stays open there, where a person can reject it."""
    now = kube.now()
    reason = f"Hold {hold.id} in cluster {hold.spec.cluster} no longer asks this, and is {hold.state(now)}"
    try:
        holds = Holds(other_cluster(kube, note.kubeconfig))
        for _ in range(_TRIES):
            if not (there := holds.get(note.hold)) or not referring.is_needless(there, hold, now):
                return
            ended = Outcome(state=State.WITHDRAWN, at=now, reason=reason)
            with contextlib.suppress(Conflict):
                holds.set_status(there, there.status.model_copy(update={"outcome": ended}))
    except HelmholdError as error:
        log.warning("Hold %s: cannot withdraw Hold %s in cluster %s: %s", hold.id, note.hold, note.cluster, error)


def _kubeconfig_of(managed: Managed) -> KubeconfigRef | None:
    manager = managed.manager
    return manager.kubeconfig(managed.obj, managed.related) if isinstance(manager, DeployingRemotely) else None

"""Which of a change's losses an Intent allows, and the Intent to add for each of the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from helmhold.check.changes.outcomes import Loses
from helmhold.check.changes.sides import Comparison, together
from helmhold.check.model.forecast import EXPIRED_RULE, UNMATCHED_RULE, CheckFinding
from helmhold.check.model.placed import UNSET_NAMESPACE, Placed, appliers_of
from helmhold.check.model.tree import is_within
from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.errors import BadInput
from helmhold.model.intent import Intent, IntentAction, ReleaseLoss, uncovered
from helmhold.model.intent_state import IntentState
from helmhold.model.keys import CLAIM, INTENT, NAMESPACE, STATEFUL_SET, ObjectKey
from helmhold.model.patches import apply_merge_patch
from helmhold.model.report import Severity
from helmhold.model.text import listed

# This leaves time for a review, and for a change that reaches production some days after it is merged.
_GOOD_FOR = timedelta(days=14)
_REASON = "Say here why this is wanted"
_GUESSED = "The claim's name in the Intent is a guess: correct it from `kubectl get pvc`."
_MISPLACED = "Check its release and its namespace, and that it is applied to the same cluster as the release."
_WAVE = "argocd.argoproj.io/sync-wave"
_EARLY = {"annotations": {_WAVE: "-1"}}


@dataclass(frozen=True)
class Stake:
    """A finding, with the release that an Intent has to name and what it has to allow."""

    finding: CheckFinding
    # The release's manager as it was before the change, or an object with data that belongs to no release.
    subject: Placed
    namespace: str
    release: str
    loses: Loses | None


@dataclass(frozen=True)
class _Declared:
    placed: Placed
    intent: Intent
    has_expired: bool
    # Whether it may have had its one use already.
    is_spent: bool

    def is_about(self, stake: Stake) -> bool:
        """As in the cluster, it can be beside the release or beside its manager."""
        is_near = self.intent.release_namespace in (stake.namespace, stake.subject.key.namespace)
        return is_near and self.intent.spec.release == stake.release and self._reaches(stake.subject)

    def _reaches(self, subject: Placed) -> bool:
        """Where something applies the release from Git, a file that lies about elsewhere is not applied."""
        if subject.applier and not self.placed.applier:
            return self.placed.scope == subject.scope or is_within(self.placed.path, subject.scope or ".")
        return together(self.placed, subject)

    def is_late_for(self, stake: Stake, change: Comparison) -> bool:
        """Before 3.4, Argo CD prunes before it applies anything of the same wave, and the gate holds that prune."""
        applier, subject = self.placed.applier, stake.subject
        if not applier or applier.key.group_kind not in change.applying or change.before.find(self.placed.key, subject):
            return False
        is_same_sync = applier.key in (each.key for each in (subject, *appliers_of(subject)))
        return is_same_sync and not str(annotations_of(self.placed.obj).get(_WAVE)).startswith("-")

    def why_not(self) -> str:
        if self.has_expired:
            return f"Intent {self.intent.name} has expired."
        if self.is_spent:
            return f"Intent {self.intent.name} was there before this change, so it may have had its one use."
        return f"Intent {self.intent.name} does not cover this."


def answered(
    stakes: Sequence[Stake], change: Comparison, now: datetime
) -> Iterator[tuple[CheckFinding, Placed | None]]:
    """The findings as the Intents leave them. One about an Intent itself comes with that Intent."""
    declared = [_declared(placed, change, now) for placed in change.after.of_kinds(INTENT)]
    by_release: dict[object, list[Stake]] = defaultdict(list)
    for stake in stakes:
        by_release[stake.subject.scope, stake.namespace, stake.release].append(stake)
    matched = set()
    for group in by_release.values():
        about = [each for each in declared if each.is_about(group[0])]
        usable = [each.intent for each in about if not (each.has_expired or each.is_spent)]
        is_late = any(each.intent in usable and each.is_late_for(group[0], change) for each in about)
        matched |= {each.placed for each in about}
        unanswered = [stake for stake in group if _fails(stake) and not _is_allowed(stake, usable)]
        for stake in group:
            if stake in unanswered:
                yield _asking(stake, _intent_for(stake, unanswered, about, change, now), about), None
            else:
                yield _allowed(stake, usable, is_late) if _fails(stake) else stake.finding, None
    for each in declared:
        if each.has_expired or each.placed not in matched:
            yield _idle(each), each.placed


def _declared(placed: Placed, change: Comparison, now: datetime) -> _Declared:
    try:
        intent = Intent.of(placed.obj)
    except BadInput as error:
        raise BadInput(f"{placed.at().file}:{placed.at().line}: {error}") from None
    if change.cluster:
        live = change.cluster.get(placed.key)
        earlier = [live] if live and dig(live, "status", "state") not in (None, IntentState.WAITING) else []
    else:
        # Git does not show whether an Intent was used.
        earlier = [each.obj for each in change.before.of_kinds(INTENT) if together(each, placed)]
    is_spent = any(_terms(each) == _terms(placed.obj) for each in earlier)
    return _Declared(placed, intent, intent.has_expired(now), is_spent)


def _terms(intent: Json) -> list[object]:
    """The gate takes an Intent with another name or reason for the same yes."""
    namespace = dig(intent, "spec", "namespace") or dig(intent, "metadata", "namespace")
    return [namespace, *(dig(intent, "spec", field) for field in ("release", "action", "expires"))]


def _fails(stake: Stake) -> bool:
    return stake.finding.severity == Severity.CRITICAL


def _is_allowed(stake: Stake, intents: Sequence[Intent]) -> bool:
    actions = {each.spec.action for each in intents}
    if not stake.loses:
        # The release may be replaced in passing, and its owner has said that it can be.
        return bool(actions & {IntentAction.REMOVE, IntentAction.MIGRATE})
    if stake.loses.is_guess:
        return bool(actions & {IntentAction.DROP, IntentAction.REMOVE})
    here = {"namespace": stake.namespace}
    located = (each.model_copy(update={"spec": each.spec.model_copy(update=here)}) for each in intents)
    return not uncovered(located, _loss(stake, stake.loses.action, stake.loses.objects))


def _loss(stake: Stake, action: IntentAction, named: Sequence[str]) -> ReleaseLoss:
    prefix = f"{CLAIM.kind}/"
    claims = tuple(each.removeprefix(prefix) for each in named if each.startswith(prefix))
    others = tuple(each for each in named if not each.startswith(prefix))
    return ReleaseLoss(release=stake.release, namespace=stake.namespace, action=action, claims=claims, objects=others)


def _allowed(stake: Stake, intents: Sequence[Intent], is_late: bool) -> CheckFinding:
    names = tuple(each.name for each in intents)
    fix = f"Nothing, if this is meant: Intent {listed(names)} allows it."
    if is_late:
        fix += f" But Argo CD before 3.4 prunes first, and a person is then asked. There, give it a negative {_WAVE}."
    severity = Severity.WARNING if is_late else Severity.INFO
    return stake.finding.model_copy(update={"severity": severity, "fix": fix, "allowed_by": names})


def _asking(stake: Stake, intent: Json | None, about: Sequence[_Declared]) -> CheckFinding:
    notes = [each.why_not() for each in about]
    if intent and stake.loses and stake.loses.is_guess:
        notes.append(_GUESSED)
    return stake.finding.model_copy(update={"fix": " ".join((stake.finding.fix, *notes)), "intent": intent})


def _intent_for(
    stake: Stake, unanswered: Sequence[Stake], about: Sequence[_Declared], change: Comparison, now: datetime
) -> Json | None:
    """A release's findings share one Intent. Only a move that also drops something needs two."""
    if not stake.loses:
        return None
    losses = [each.loses for each in unanswered if each.loses]
    action = IntentAction.REMOVE if any(each.action == IntentAction.REMOVE for each in losses) else stake.loses.action
    named = [] if action == IntentAction.MIGRATE else [name for each in losses for name in each.objects]
    if stake.finding.release is None and (key := stake.subject.key).name == stake.release:
        # The gate is asked about the StatefulSet that is pruned, and not about the claims that go with it.
        is_pruned_set = key.group_kind == STATEFUL_SET and change.successor(stake.subject) is None
        named = [*named, *([f"{key.kind}/{key.name}"] if is_pruned_set else [])]
    # A new yes needs a date of its own.
    dates = ((now + _GOOD_FOR + timedelta(days)).replace(hour=0, minute=0, second=0) for days in count())
    expires = next(date for date in dates if all(each.intent.spec.expires.date() != date.date() for each in about))
    try:
        manifest = Intent.covering(_loss(stake, action, list(dict.fromkeys(named))), _REASON, expires).to_manifest()
        manifest = apply_merge_patch(manifest, _placement(stake, change))
        Intent.of(manifest)
    except (ValueError, BadInput):
        # A name has a variable in it that we could not fill in.
        return None
    return manifest


def _placement(stake: Stake, change: Comparison) -> Json:
    """Where an Intent has to be, so that it reaches the cluster in time and its namespace outlasts the change."""
    above = (stake.subject, *appliers_of(stake.subject))
    is_synced = any(each.key.group_kind in change.applying for each in above)
    # The release of an Application can be in another cluster.
    homes = [*([] if is_synced else [stake.namespace]), *(each.key.namespace for each in above)]
    home = next((each for each in homes if _stays(each, stake.subject, change)), "default")
    # Argo CD prunes before it applies anything of the same wave.
    metadata = {"namespace": None if home == UNSET_NAMESPACE else home} | (_EARLY if is_synced else {})
    is_elsewhere = stake.namespace not in (home, UNSET_NAMESPACE)
    return {"metadata": metadata, "spec": {"namespace": stake.namespace if is_elsewhere else None}}


def _stays(namespace: str, near: Placed, change: Comparison) -> bool:
    declared = change.before.find(ObjectKey.at(NAMESPACE, namespace), near)
    return bool(namespace) and not (declared and change.successor(declared) is None)


def _idle(declared: _Declared) -> CheckFinding:
    intent, at = declared.intent, declared.placed.at()
    if declared.has_expired:
        rule, message = EXPIRED_RULE, f"Intent {intent.name} expired on {intent.spec.expires:%Y-%m-%d}."
        fix = "Remove it."
    else:
        rule, message = UNMATCHED_RULE, f"Intent {intent.name} matches no loss in this change."
        fix = "Remove it once it has been used." if declared.is_spent else _MISPLACED
    return CheckFinding(
        rule=rule,
        severity=Severity.WARNING,
        namespace=None if intent.release_namespace == UNSET_NAMESPACE else intent.release_namespace,
        release=intent.spec.release,
        message=message,
        fix=fix,
        scope=declared.placed.scope or None,
        file=at.file,
        line=at.line,
    )

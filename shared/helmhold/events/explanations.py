"""What helmhold says in Kubernetes Events, and about which objects."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from helmhold.model.base import Json, digest
from helmhold.model.case import ASKED_FOR, ObjectRef
from helmhold.model.hold import Hold
from helmhold.model.hold_status import State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import CLAIM, HOLD, VOLUME, ObjectKey
from helmhold.model.names import FIELD_MANAGER
from helmhold.model.stakes import EVERY
from helmhold.model.text import printable, rough_duration, span_of

# The API server drops an Event after this long by default, so a restart would announce an older happening again.
_NEWS_FOR = timedelta(hours=1)
_MOST_OBJECTS = 20
_MAX_MESSAGE = 1024


@dataclass(frozen=True)
class Explanation:
    about: ObjectRef
    # The same for every report of one state.
    happening: str
    reason: str
    message: str
    # When its Hold opened, or its volume was kept.
    since: datetime
    is_warning: bool = False
    is_about_hold: bool = False

    @property
    def urgency(self) -> tuple[bool, datetime]:
        """Somebody may be looking at what a new Hold has stopped. A restart brings up all the older news again."""
        return self.is_about_hold, self.since

    @property
    def name(self) -> str:
        """It follows from the state, so the API server refuses a repeat from any replica."""
        return f"{FIELD_MANAGER}.{digest(self.about.to_json(), self.happening, self.reason, length=24)}"

    def event(self, api_version: str, now: datetime) -> Json:
        """`flux events` selects on the kind, name and namespace, and `kubectl describe` on the UID as well."""
        about, at = self.about, f"{now:%Y-%m-%dT%H:%M:%SZ}"
        named = {"kind": about.kind, "namespace": about.namespace, "name": about.name, "uid": about.uid}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            # The API server takes an Event about a cluster-scoped object only in this namespace.
            "metadata": {"name": self.name, "namespace": about.namespace or "default"},
            "involvedObject": {"apiVersion": api_version} | named,
            "type": "Warning" if self.is_warning else "Normal",
            "reason": self.reason,
            "message": printable(self.message)[:_MAX_MESSAGE],
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }


def explain_hold(hold: Hold, now: datetime) -> list[Explanation]:
    spec, state, ended, decision = hold.spec, hold.state(now), hold.status.outcome, hold.decision
    is_waiting = state in (State.SECURING, State.WAITING)
    # Until remediate has looked at it, nobody knows whether an Intent answers it.
    is_too_early = state == State.SECURING and not hold.status.blocked
    needs_nobody = spec.operation in ASKED_FOR or hold.asks_nobody or hold.is_intended or hold.awaits_intent(now)
    stops_nothing = is_too_early or needs_nobody
    changed_at = ended.at if ended else hold.approved_until or (decision.at if decision else now)
    if spec.undo or (is_waiting and stops_nothing) or (not hold.is_open(now) and now - changed_at > _NEWS_FOR):
        return []
    reason = "Held" if is_waiting else "Hold" + state.title().replace("-", "")
    if is_waiting:
        news = "waits for a person's answer"
    elif ended and ended.unapproved:
        reason, news = "HoldBypassed", f"has ended without approval: {ended.reason}"
    else:
        news = f"is {state}: {ended.reason}" if ended else f"is {state}"
    # The command comes first, so that it is never cut off.
    message = f"Hold {hold.id} {news}. Run `helmhold show {hold.id}`. What was held: {spec.message}"
    is_warning = is_waiting or state == State.FAILED or bool(ended and ended.unapproved)
    happening = digest(hold.id, hold.uid, spec.round)
    return [
        Explanation(about, happening, reason, message, hold.opened_at, is_warning, is_about_hold=True)
        for about in _concerned(hold)
    ]


def _concerned(hold: Hold) -> list[ObjectRef]:
    spec = hold.spec
    claims = (item for item in spec.all_stakes.data if item.key.group_kind == CLAIM)
    named = [_ref(item.key, item.uid) for item in claims if item.uid and not item.key.name.startswith(EVERY)]
    found = list(dict.fromkeys((*spec.managers, *spec.deletions, *named)))
    return found[:_MOST_OBJECTS] or [_ref(ObjectKey.at(HOLD, hold.id), hold.uid)]


def explain_kept(kept: KeptVolume, volume_uid: str, now: datetime) -> list[Explanation]:
    """The volume gets each too, because the claim is soon gone, and a namespace that is being deleted takes none."""
    claim, freed_at = kept.claim, kept.ending.at if kept.ending else kept.expired_at
    claim_went_at = kept.until - span_of(kept.seconds) if kept.until else kept.kept_at
    # A volume that its owner retains is neither kept nor freed by us.
    if kept.was == "Retain" or now - (freed_at or claim_went_at) > _NEWS_FOR:
        return []
    if freed_at:
        reason, message = "VolumeFreed", f"helmhold no longer keeps volume {kept.volume} of claim {claim.path}."
    else:
        span = rough_duration(span_of(kept.seconds))
        reason = "VolumeKept"
        message = (
            f"helmhold keeps volume {kept.volume} for {span} after claim {claim.path} is gone. "
            f"If the delete was a mistake, run `helmhold undo {claim.name} -n {claim.namespace}`."
        )
    volume = _ref(ObjectKey.at(VOLUME, kept.volume), volume_uid)
    happening = digest(kept.volume, claim.uid)
    return [Explanation(about, happening, reason, message, kept.kept_at) for about in (claim, volume)]


def _ref(key: ObjectKey, uid: str) -> ObjectRef:
    return ObjectRef(group=key.group, kind=key.kind, namespace=key.namespace, name=key.name, uid=uid)

"""Reads what is needed to say whether Intents answer a Hold. The gate and remediate have to agree on that."""

from helmhold.adapters.holds import Holds
from helmhold.adapters.intents import intents_naming
from helmhold.holds.intent_losses import subjects_of
from helmhold.holds.intents import Consent, can_take_intents, consent_to
from helmhold.holds.subjects import history_of
from helmhold.model.hold import Hold
from helmhold.model.keys import ReleaseRef
from helmhold.model.policy import Protect
from helmhold.releases.reader import ClusterReader


def read_consent(reader: ClusterReader, holds: Holds, hold: Hold) -> Consent:
    if not can_take_intents(hold) or not (intents := intents_naming(reader.kube, subjects_of(hold))):
        return Consent()
    return consent_to(hold, intents, holds.with_intent_uses(), reader.now, _always_protected(reader, hold))


def _always_protected(reader: ClusterReader, hold: Hold) -> set[ReleaseRef]:
    releases = hold.spec.local_releases if len(hold.spec.releases) > 1 else ()
    histories = filter(None, (history_of(reader, release) for release in releases))
    protections = {each.ref: reader.state(each).protection(reader.policy, reader.cluster.name) for each in histories}
    return {ref for ref, protection in protections.items() if protection.protect == Protect.ALWAYS}

"""Proves with dry runs that protection is live. Nothing is written to the cluster."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.manifests import GateAddress, webhook_configurations
from helmhold.adapters.registration import (
    MINIMUM_KUBERNETES,
    is_registered,
    kubernetes_version,
    live_webhooks,
    registered_as,
)
from helmhold.gate.replies import PROBE_ANSWER, TRIAL_ANSWER
from helmhold.installation.coverage import OBJECT_WEBHOOK, gaps
from helmhold.installation.probes import ask_gate, dry_run, empty_hold
from helmhold.model.base import Json
from helmhold.model.decision import Answer, Decision
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import NAMESPACE
from helmhold.model.names import HELM_HOOK, PROBE, SNAPSHOT_PROBE
from helmhold.model.policy import Mode
from helmhold.model.record import Status
from helmhold.snapshots.trial import Needs, Trial

UNDO = "undo"
_PARTS = {
    "crd": "Hold resource",
    "intents": "Intent resource",
    "blocks": "DeleteBlock resource",
    "policies": "admission policies",
    "webhooks": "webhooks",
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    mode: Mode | None = None
    # It has not failed, but the detail says what it leaves unproved or unguarded.
    partial: bool = False


def check_up(kube: Kube, namespace: str) -> Iterator[Check]:
    version = kubernetes_version(kube)
    recent = version >= MINIMUM_KUBERNETES
    yield Check("Kubernetes", recent, "{}.{}".format(*version) + ("" if recent else " is too old"))
    registered = {name: is_registered(kube, name) for name in _PARTS}
    for name, title in _PARTS.items():
        yield Check(title, registered[name], "registered" if registered[name] else "missing; start helmhold")
    if all(registered.values()):
        yield _probe_gate(
            kube, "gate at Helm's storage", namespace, {"owner": "helm", "status": Status.PENDING_UPGRADE}
        )
        yield _probe_gate(kube, "gate at the objects", namespace, annotations={HELM_HOOK: "pre-delete"})
        yield _probe_approvers(kube)


def check_coverage(kube: Kube, mode: Mode) -> Check:
    def by_name(configurations: list[Json]) -> dict[str, Json]:
        return {webhook["name"]: webhook for each in configurations for webhook in each["webhooks"]}

    live = by_name(live_webhooks(kube))
    if not live.get(OBJECT_WEBHOOK, {}).get("rules"):
        return Check("coverage", False, f"{OBJECT_WEBHOOK}, which refuses deletes, was removed; restart helmhold")
    wanted = by_name(webhook_configurations(GateAddress({}, b""), mode, registered_as(kube)[1].added_kinds))
    try:
        namespaces = kube.list(NAMESPACE, metadata_only=True)
    except Forbidden as error:
        return Check("coverage", True, f"not checked: {error}", partial=True)
    found = "; ".join(gaps(live, wanted, namespaces))
    return Check("coverage", True, found or "the webhooks are as registered", partial=bool(found))


def ask_for_trial(kube: Kube) -> Trial | None:
    """None from a process that takes no snapshots itself."""
    answer = ask_gate(kube, SNAPSHOT_PROBE)
    if TRIAL_ANSWER in answer:
        return Trial.model_validate(json.JSONDecoder().raw_decode(answer.partition(TRIAL_ANSWER)[2])[0])
    return None if PROBE_ANSWER in answer else Trial(failure=answer or "the gate did not answer")


def check_earlier_snapshot(open_newest: Callable[[], str | None]) -> Check:
    """For an agent whose snapshots a central function takes, and for version 0.1."""
    untried = "writing is not checked, because the process behind the gate offers no trial"
    try:
        opened = open_newest()
    except HelmholdError as error:
        return Check("snapshots", False, str(error))
    key = (
        f"the key opens the newest snapshot, {opened}"
        if opened
        else "with --store and --key-file, the newest is opened"
    )
    return Check("snapshots", True, f"{untried}; {key}", partial=True)


def check_trial(trial: Trial) -> Check:
    if trial.failure:
        return Check("snapshots", False, trial.failure)
    written = f"a trial was written to {trial.store}, read back"
    if trial.decrypted:
        return Check("snapshots", True, f"{written} and decrypted")
    return Check(
        "snapshots", True, f"{written} and not decrypted; give --store and --key-file to try a key", partial=True
    )


def check_undo(needs: Needs | None) -> list[Check]:
    """It has a row only where something depends on a snapshot."""
    if not needs or not (needs.checked or needs.unchecked or needs.faults or needs.doubts):
        return []
    if needs.faults:
        advice = "Put the snapshots or their key back, or purge the volumes that you no longer need"
        return [Check(UNDO, False, f"{'; '.join(needs.faults)}. {advice}")]
    caveats = [*needs.doubts]
    if needs.unchecked:
        caveats.append(f"there was no time for {needs.unchecked} more; give --store to check them all")
    if needs.checked and not needs.decrypted:
        caveats.append("none was decrypted; give --store and --key-file to try a key")
    looked = f"kept volumes and open Holds whose snapshots were checked: {needs.checked}"
    return [Check(UNDO, True, "; ".join([looked, *caveats]), partial=bool(caveats))]


def _probe_approvers(kube: Kube) -> Check:
    # An answer for a round that the Hold is not in is refused whoever sends it.
    refusal = dry_run(kube, empty_hold(Decision(answer=Answer.REJECT, by=kube.whoami(), at=kube.now(), round=2)))
    enforced = "helmhold-approvers" in refusal
    return Check("approvers", enforced, "the API server checks answers" if enforced else refusal or "not enforced yet")


def _probe_gate(
    kube: Kube, name: str, namespace: str, labels: Json | None = None, annotations: Json | None = None
) -> Check:
    metadata = {
        "generateName": "helmhold-probe-",
        "namespace": namespace,
        "labels": (labels or {}) | {PROBE: "true"},
        "annotations": annotations or {},
    }
    refusal = dry_run(kube, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    if PROBE_ANSWER in refusal:
        mode = Mode(refusal.partition(PROBE_ANSWER)[2].strip())
        return Check(name, True, f"answered a dry run, in {mode} mode", mode)
    return Check(name, False, refusal or f"no answer: the gate is down, or namespace {namespace} is bypassed")

"""What `scan` reports: things that will lose a release later, or protect it less than they seem to."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from helmhold.managers.base import KEEP_IN_CHART, Managed, Risk, Weakness
from helmhold.managers.roles import Scannable
from helmhold.model.base import Json, annotations_of, labels_of
from helmhold.model.case import Rule
from helmhold.model.history import History
from helmhold.model.keys import CLAIM, NAMESPACE, Kind, ObjectKey
from helmhold.model.names import BYPASS, HELM_RESOURCE_POLICY, PROTECT
from helmhold.model.policy import LABEL_VALUES, Protect
from helmhold.model.record import Record, Status
from helmhold.model.report import Severity
from helmhold.model.text import rough_duration

# Twice Helm's default timeout.
_STUCK_AFTER = timedelta(minutes=10)
# Each of these keeps an object from another tool. Helm knows none of them.
_OTHER_TOOLS_SWITCHES = ("kustomize.toolkit.fluxcd.io/prune", "argocd.argoproj.io/sync-options", PROTECT)


def of_risk(risk: Risk) -> Weakness:
    severity = Severity.CRITICAL if risk.certain else Severity.WARNING
    return Weakness(risk.rule, risk.message, risk.dormant_fix or risk.fix, severity, risk.release)


def of_manager(managed: Managed, is_held: bool) -> Iterator[Weakness]:
    """A prune is left out, because only the live objects show whether it loses anything."""
    yield from (of_risk(risk) for risk in managed.risks if not risk.prunes)
    if isinstance(managed.manager, Scannable):
        yield from managed.manager.weaknesses(managed.obj, managed.related)
    yield from of_protect_label(labels_of(managed.obj))
    if managed.paused and not is_held:
        whose = "by helmhold, and no Hold is open for it" if managed.paused_by_us else "and gets no upgrades"
        lift = managed.manager.pause.lift_command(managed.obj)
        first = "Fix the other findings for this release first. Then" if managed.risks else "If that is not meant"
        yield Weakness(
            Rule.FORGOTTEN_PAUSE, f"{managed.ref} is {managed.manager.pause.word} {whose}.", f"{first}: {lift}"
        )


def of_history(history: History, now: datetime) -> Iterator[Weakness]:
    newest, ref = history.newest, history.ref
    age = now - newest.created
    back = f"helm rollback {ref.name} {history.running.revision} -n {ref.storage_namespace}"
    stuck = f"Revision {newest.revision}, made {rough_duration(age)} ago, is {newest.status}."
    if newest.status == Status.UNINSTALLING:
        message = f"{stuck} Some objects may be gone, upgrades fail, and a controller may finish the uninstall."
        fix = f"To keep it: {back}"
        yield Weakness(Rule.RELEASE_STUCK, message, fix, Severity.CRITICAL)
    elif newest.status.pending:
        old = age > _STUCK_AFTER
        message = f"{stuck} " + ("No upgrade can start." if old else "It may still be under way.")
        fix = f"Once no Helm process is working on it: {back}"
        yield Weakness(Rule.RELEASE_STUCK, message, fix, Severity.WARNING if old else Severity.INFO)
    elif newest.status in (Status.FAILED, Status.UNKNOWN):
        fix = "Fix the cause and upgrade again" + (f", or: {back}" if history.deployed else ".")
        yield Weakness(Rule.RELEASE_STUCK, f"{stuck} Some tools uninstall a release in that state.", fix)


def of_unmanaged(history: History, former_manager: Kind | None) -> Iterator[Weakness]:
    if former_manager:
        ref = history.ref
        yield Weakness(
            Rule.RELEASE_ORPHANED,
            f"A {former_manager.kind} installed this release, and none in this cluster manages it now.",
            f"Unless another cluster manages it, adopt it under the name {ref.name} with its records in "
            f"{ref.storage_namespace}.",
        )


def of_protect_label(labels: Mapping[str, str]) -> Iterator[Weakness]:
    if labels.get(PROTECT, Protect.ALWAYS) not in LABEL_VALUES:
        message = f"The label {PROTECT}={labels[PROTECT]} does nothing."
        yield Weakness(Rule.INEFFECTIVE_PROTECTION, message, "Set it to always, undo or never.")


def of_namespace(namespace: Json) -> Iterator[Weakness]:
    name = ObjectKey.of(namespace).name
    yield from of_protect_label(labels_of(namespace))
    if labels_of(namespace).get(BYPASS) == "true":
        message = f"The emergency bypass is on, so helmhold protects nothing in namespace {name}."
        yield Weakness(Rule.INEFFECTIVE_PROTECTION, message, f"kubectl label namespace {name} {BYPASS}-")


def claims_protection(obj: Json) -> bool:
    return HELM_RESOURCE_POLICY in annotations_of(obj) or bool(_foreign_switch(obj))


def of_protected_object(obj: Json, record: Record) -> Iterator[Weakness]:
    key, policy = ObjectKey.of(obj), annotations_of(obj).get(HELM_RESOURCE_POLICY)
    if not (stored := record.manifest.find(key)):
        return
    home = record.manifest.find(ObjectKey.at(NAMESPACE, key.namespace)) if key.namespace else None
    if not stored.kept and policy:
        message = f"{key} has {HELM_RESOURCE_POLICY} only on the live object. Uninstall reads the stored manifest."
        yield _ineffective(message, KEEP_IN_CHART)
    elif not stored.kept:
        yield _ineffective(f"{key} has {_foreign_switch(obj)}, which Helm does not know.", KEEP_IN_CHART)
    elif policy != "keep":
        yield _ineffective(f"An upgrade spares {key} only if {HELM_RESOURCE_POLICY} is exactly keep.", KEEP_IN_CHART)
    elif home and not home.kept:
        message = f"{key} is kept, but an uninstall deletes its namespace, which is part of the release."
        yield _ineffective(message, f"Have the chart render {HELM_RESOURCE_POLICY}: keep on the Namespace too.")


def _ineffective(message: str, fix: str) -> Weakness:
    return Weakness(Rule.INEFFECTIVE_PROTECTION, message, fix)


def _foreign_switch(obj: Json) -> str | None:
    found = labels_of(obj) | annotations_of(obj)
    # On these two kinds our own label does work.
    is_our_label = Kind.of(obj) in (NAMESPACE, CLAIM) and PROTECT in labels_of(obj)
    switches = _OTHER_TOOLS_SWITCHES[:-1] if is_our_label else _OTHER_TOOLS_SWITCHES
    keeping = ("disabled", "Prune=false", "Delete=false", Protect.ALWAYS)
    return next((name for name in switches if any(word in found.get(name, "") for word in keeping)), None)

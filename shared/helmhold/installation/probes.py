"""Dry runs that reach the gate through the API server, and that the gate answers with a refusal."""

from helmhold.adapters.hold_objects import hold_object
from helmhold.adapters.kubernetes import ApiError, Forbidden, Kube
from helmhold.model.base import Json
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Decision
from helmhold.model.hold import HoldSpec
from helmhold.model.names import HELM_HOOK, PROBE
from helmhold.model.patches import merged


def dry_run(kube: Kube, obj: Json) -> str:
    """Why the API server refused to create the object; empty if it would have."""
    try:
        kube.create(obj, dry_run=True)
    except ApiError as error:
        if isinstance(error, Forbidden) and "denied" not in str(error):
            raise
        return str(error)
    return ""


def empty_hold(decision: Decision | None = None) -> Json:
    spec = HoldSpec(
        cluster="", rule=Rule.UNINSTALL, operation=Operation.UNINSTALL, message="", requester="", decision=decision
    )
    return hold_object("helmhold-probe", spec, {})


def ask_gate(kube: Kube, question: str = "true") -> str:
    """It takes only the right to create a Hold, and no namespace can be exempt from it."""
    metadata = {"labels": {PROBE: question}, "annotations": {HELM_HOOK: "pre-delete"}}
    return dry_run(kube, merged(empty_hold(), {"metadata": metadata}))

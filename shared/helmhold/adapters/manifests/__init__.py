"""The one source of the CRD, policies and webhooks, and what is filled into them for each cluster."""

import base64
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files

from helmhold.managers import APPLIERS, MANAGERS
from helmhold.model.base import Json
from helmhold.model.keys import Kind
from helmhold.model.names import BYPASS, GROUP
from helmhold.model.policy import Mode, Policy
from helmhold.model.yamltext import load_yaml_documents

GATE_TIMEOUT_SECONDS = 10

_MANAGER_OPERATIONS = {"managers.helmhold.dev": "UPDATE", "manager-deletes.helmhold.dev": "DELETE"}
_BYPASS_POLICY = ("ValidatingAdmissionPolicy", "helmhold-bypass")
_NOT_BYPASSED = {
    "name": "not-bypassed",
    "expression": f"oldObject == null || oldObject.metadata.?annotations[?'{BYPASS}'].orValue('') != 'true'",
}


@dataclass(frozen=True)
class GateAddress:
    # A webhook's clientConfig without its CA: {"url": ...} or {"service": ...}.
    location: Json
    ca_bundle: bytes
    # Namespaces that the gate is never asked about.
    exempt_namespaces: Sequence[str] = ()


def manifest(name: str) -> list[Json]:
    return load_yaml_documents((files(__package__) / f"{name}.yaml").read_bytes())


def admission_policies(has_quorums: bool) -> list[Json]:
    """Where no rule names approvers, anyone may set the bypass, and the API server need not look at every write."""
    policies = manifest("policies")
    for each in policies:
        if (each["kind"], each["metadata"]["name"]) == _BYPASS_POLICY and not has_quorums:
            each["spec"]["matchConstraints"]["resourceRules"][0] |= {"apiGroups": [GROUP], "resources": ["holds"]}
    return policies


def webhook_configurations(address: GateAddress, mode: Mode, added_kinds: Collection[Kind] = ()) -> list[Json]:
    namespaces = [{"key": BYPASS, "operator": "NotIn", "values": ["true"]}]
    if address.exempt_namespaces:
        exempt = list(address.exempt_namespaces)
        namespaces.append({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt})
    data_kinds = json.dumps(sorted(f"{kind.group}/{kind.kind}" for kind in {*Policy().all_data_kinds, *added_kinds}))
    configurations = manifest("webhooks")
    for webhook in (webhook for configuration in configurations for webhook in configuration["webhooks"]):
        webhook |= {
            "clientConfig": address.location | {"caBundle": base64.b64encode(address.ca_bundle).decode()},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": GATE_TIMEOUT_SECONDS,
            "namespaceSelector": {"matchExpressions": namespaces},
            "matchConditions": [*webhook.get("matchConditions", ()), _NOT_BYPASSED],
        }
        for condition in webhook["matchConditions"]:
            condition["expression"] = condition["expression"].replace("DATA_KINDS", data_kinds)
            if condition["name"] == "data-or-applied-by-helm":
                condition["expression"] = _or_marked(_or_of_kinds(condition["expression"], added_kinds), data_kinds)
            if condition["name"] == "spec-or-our-pause-changes":
                condition["expression"] = _or_asked_for(condition["expression"])
        if mode == Mode.OBSERVE:
            webhook["failurePolicy"] = "Ignore"
        if operation := _MANAGER_OPERATIONS.get(webhook["name"]):
            webhook["rules"] = [
                {
                    "apiGroups": [kind.group],
                    "apiVersions": ["*"],
                    "resources": [m.plural],
                    "operations": [operation],
                }
                for kind, m in MANAGERS.items()
            ]
    return configurations


def _or_asked_for(expression: str) -> str:
    asking = ((kind, manager.also_sees) for kind, manager in MANAGERS.items() if manager.also_sees)
    return " || ".join([f"({expression})", *(f"(request.kind.group == '{k.group}' && {more})" for k, more in asking)])


def _or_marked(expression: str, data_kinds: str) -> str:
    """A manager that applies objects itself puts its own mark on them. The gate hears only of the data among those."""
    marks = json.dumps([applier.mark_annotation for applier in APPLIERS.values()])
    is_marked = f"{marks}.exists(mark, oldObject.metadata.?annotations[?mark].hasValue())"
    is_database = f"(request.kind.group != '' && (request.kind.group + '/' + request.kind.kind) in {data_kinds})"
    takes_claims = "oldObject.?spec.?persistentVolumeClaimRetentionPolicy.?whenDeleted.orValue('') == 'Delete'"
    is_data = f"{is_database} || (request.resource.resource == 'statefulsets' && {takes_claims})"
    return f"({expression}) || ({is_marked} && ({is_data}))"


def _or_of_kinds(expression: str, kinds: Collection[Kind]) -> str:
    """Like a claim, an object of the policy's data kinds need not show any sign of Helm.

    Not so in the core group, which has Helm's own records: a dead gate would then stop their pruning.
    """
    if not (names := sorted(f"{kind.group}/{kind.kind}" for kind in kinds if kind.group)):
        return expression
    of_kinds = f"(request.kind.group + '/' + request.kind.kind) in {json.dumps(names)}"
    # Helm replaces a hook in an upgrade that drops nothing, and that must work with the gate down.
    not_a_hook = "!oldObject.metadata.?annotations[?'helm.sh/hook'].hasValue()"
    return f"({of_kinds} && !has(oldObject.metadata.ownerReferences) && {not_a_hook}) || ({expression})"

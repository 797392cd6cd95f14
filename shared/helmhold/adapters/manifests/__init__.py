"""The one source of the CRD, policies and webhooks, and what is filled into them for each cluster."""

import base64
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from helmhold.managers import APPLIERS, MANAGERS, PRUNERS
from helmhold.model import gitops, outside
from helmhold.model.base import Json
from helmhold.model.keys import Kind
from helmhold.model.names import BINDERS, BYPASS, CLEANERS, GROUP, SERVICE_ACCOUNT
from helmhold.model.policy import Mode, Policy
from helmhold.model.yamltext import load_yaml_documents

GATE_TIMEOUT_SECONDS = 10
# An Intent that went past it could name anybody as its writer. So it has no bypass, and always fails closed.
INTENT_WEBHOOK = "intents.helmhold.dev"

_MANAGER_OPERATIONS = {"managers.helmhold.dev": "UPDATE", "manager-deletes.helmhold.dev": "DELETE"}
_BYPASS_POLICY = ("ValidatingAdmissionPolicy", "helmhold-bypass")
_NOT_BYPASSED = {
    "name": "not-bypassed",
    "expression": f"oldObject == null || oldObject.metadata.?annotations[?'{BYPASS}'].orValue('') != 'true'",
}


@dataclass(frozen=True)
class GateAddress:
    # A webhook's clientConfig without its CA and its secret path: {"url": ...} or {"service": ...}.
    location: Json
    ca_bundle: bytes
    # Namespaces that the gate is never asked about.
    exempt_namespaces: Sequence[str] = ()


def manifest(name: str) -> list[Json]:
    """The caller may change it."""
    return list(json.loads(_as_json(name)))


@cache
def _as_json(name: str) -> str:
    """The gate looks for its webhooks every few seconds, and its requests would wait while YAML is parsed."""
    return json.dumps(load_yaml_documents((files(__package__) / f"{name}.yaml").read_bytes()))


def admission_policies(has_quorums: bool) -> list[Json]:
    """Where no rule names approvers, anyone may set the bypass, and the API server need not look at every write."""
    policies = manifest("policies")
    for each in policies:
        if (each["kind"], each["metadata"]["name"]) == _BYPASS_POLICY and not has_quorums:
            each["spec"]["matchConstraints"]["resourceRules"][0] |= {"apiGroups": [GROUP], "resources": ["holds"]}
    return policies


def webhook_configurations(address: GateAddress, mode: Mode, added_kinds: Collection[Kind]) -> list[Json]:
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
        }
        if webhook["name"].endswith(INTENT_WEBHOOK):
            continue
        webhook |= {
            "namespaceSelector": {"matchExpressions": namespaces},
            "matchConditions": [*webhook.get("matchConditions", ()), _NOT_BYPASSED],
        }
        for condition in webhook["matchConditions"]:
            condition["expression"] = condition["expression"].replace("DATA_KINDS", data_kinds)
            condition["expression"] = condition["expression"].replace("CLEANERS", json.dumps(CLEANERS))
            condition["expression"] = condition["expression"].replace("BINDERS", json.dumps(BINDERS))
            if condition["name"] == "data-or-applied-by-helm":
                condition["expression"] = _or_marked(_or_of_kinds(condition["expression"], added_kinds), data_kinds)
            condition["expression"] = condition["expression"].replace("OUTSIDE_DATA", _outside_data())
            if condition["name"] == "spec-or-our-pause-changes":
                condition["expression"] = _or_asked_for(condition["expression"])
        if mode == Mode.OBSERVE:
            webhook["failurePolicy"] = "Ignore"
        if operation := _MANAGER_OPERATIONS.get(webhook["name"]):
            plurals = {kind: manager.plural for kind, manager in MANAGERS.items()}
            plurals |= {kind: pruner.plural for kind, pruner in PRUNERS.items() if operation == "DELETE"}
            webhook["rules"] = [
                {
                    "apiGroups": [kind.group],
                    "apiVersions": ["*"],
                    "resources": [plural],
                    "operations": [operation],
                }
                for kind, plural in plurals.items()
            ]
    return configurations


def _or_asked_for(expression: str) -> str:
    asking = ((kind, manager.also_sees) for kind, manager in MANAGERS.items() if manager.also_sees)
    return " || ".join([f"({expression})", *(f"(request.kind.group == '{k.group}' && {more})" for k, more in asking)])


def _or_marked(expression: str, data_kinds: str) -> str:
    """Of what a GitOps controller has applied or deletes, the gate hears only of the databases and the addresses.

    It also hears of the Secrets and workloads that the controller of an applier deletes.
    """
    has_mark = "oldObject.metadata.?annotations[?mark].hasValue() || oldObject.metadata.?labels[?mark].hasValue()"
    is_controller = _matches("request.userInfo.username", gitops.ACCOUNTS)
    is_from_git = f"{json.dumps(gitops.MARKS)}.exists(mark, {has_mark}) || {is_controller}"
    is_database = f"(request.kind.group != '' && (request.kind.group + '/' + request.kind.kind) in {data_kinds})"
    takes_claims = "oldObject.?spec.?persistentVolumeClaimRetentionPolicy.?whenDeleted.orValue('') == 'Delete'"
    is_data = f"{is_database} || (request.resource.resource == 'statefulsets' && {takes_claims})"
    has_address = "request.resource.resource == 'services' && oldObject.?status.?loadBalancer.?ingress.hasValue()"
    is_by_hand = f"!request.userInfo.username.startsWith('{SERVICE_ACCOUNT}')"
    accounts = json.dumps([applier.controller_suffix for applier in APPLIERS.values()])
    # Older versions mark with a label that every chart sets, so these go by who deletes them.
    is_pruned = (
        f"{accounts}.exists(suffix, request.userInfo.username.endsWith(suffix)) && "
        "!oldObject.metadata.?annotations.orValue({}).exists(name, name.endsWith('/hook')) && "
        "request.resource.resource in ['secrets', 'statefulsets', 'deployments']"
    )
    return f"({expression}) || (({is_data} || ({has_address} && {is_by_hand})) && ({is_from_git})) || ({is_pruned})"


def _outside_data() -> str:
    """It names no CRD, so it also covers those that are installed later."""
    name = "(request.kind.group + '/' + request.kind.kind)"
    is_named = _matches(name, "|".join(each.pattern for each in outside.FAMILIES if each.pattern))
    has_field = (
        "has(oldObject.spec) && type(oldObject.spec) == map && "
        f"{json.dumps(outside.CROSSPLANE_FIELDS)}.exists(field, field in oldObject.spec)"
    )
    is_finalizer = _matches("each", outside.OPERATORS_FINALIZER)
    has_finalizer = f"oldObject.metadata.?finalizers.orValue([]).exists(each, {is_finalizer})"
    is_member = f"{is_named} || ({has_field}) || {has_finalizer}"
    return f"(request.kind.group.contains('.') && ({is_member}) && !{_matches(name, outside.SETTINGS)})"


def _matches(text: str, pattern: str) -> str:
    return f"{text}.matches({json.dumps(f'^({pattern})$')})"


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

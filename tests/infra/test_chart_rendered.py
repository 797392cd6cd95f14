"""What the chart renders, and which values it refuses."""

import json
import re

import pytest
from google.auth import identity_pool

from helmhold.adapters.hold_directory import LEASE_NAME
from helmhold.adapters.manifests import manifest
from helmhold.adapters.registration import ANCHOR
from helmhold.adapters.version import version
from helmhold.managers import MANAGERS
from helmhold.model.names import BYPASS
from helmhold.model.policy import Mode, Policy, PolicyRule, parse_policy
from helmhold.settings import Settings
from helmhold.settings.incluster import InCluster
from tests.infra.chart import CHART, IDENTITY, VALUES, render

AGENT = VALUES | {"mode": "agent", "agent": {"project": "central"}}
PULLING = AGENT | {"agent": {"project": "central", "pull": True}}
NARROW = {"countCustomResources": False, "migrate": False}
PROVIDER = "projects/1/locations/global/workloadIdentityPools/shop/providers/kubernetes"


def pod(rendered):
    return rendered["Deployment", "helmhold"]["spec"]["template"]["spec"]


def env(rendered):
    return {each["name"]: each.get("value") for each in pod(rendered)["containers"][0]["env"]}


def rights(rendered, subject="helmhold"):
    """(verb, group, resource, name or None) across the cluster."""
    bound = (
        rendered["ClusterRole", obj["roleRef"]["name"]]
        for (kind, _), obj in rendered.items()
        if kind == "ClusterRoleBinding" and subject in [each["name"] for each in obj["subjects"]]
    )
    return {
        (verb, group, resource, name)
        for role in bound
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
    }


@pytest.mark.parametrize(("values", "command"), [(VALUES, "run"), (PULLING, "agent")], ids=["embedded", "pulling"])
def test_where_remediate_runs_it_has_a_store_and_may_pause_and_relay(binaries, values, command):
    rendered = render(binaries, values | {"rbac": NARROW})
    assert pod(rendered)["containers"][0]["command"] == ["helmhold", command]
    assert env(rendered)["HELMHOLD_STORE"] == VALUES["store"]
    known = {f"HELMHOLD_{name.upper()}" for model in (Settings, InCluster) for name in model.model_fields}
    assert set(env(rendered)) - known <= {"GOOGLE_CLOUD_PROJECT"}
    on_managers = {
        (verb, kind.group, manager.plural, None)
        for kind, manager in MANAGERS.items()
        for verb in ("get", "list", "watch", "patch", "delete")
    }
    assert on_managers | {("relay", "helmhold.dev", "holds", None)} <= rights(rendered)
    assert not [right for right in rights(rendered) if "*" in right]


def test_a_plain_agent_writes_only_holds_volumes_snapshots_events_and_its_own_registration(binaries):
    rendered = render(binaries, AGENT | {"rbac": {"centralRemediate": [{"kind": "User", "name": "central"}]}})
    writes = {right for right in rights(rendered) if right[0] not in ("get", "list", "watch")}
    registered = {
        obj["metadata"]["name"]
        for name in ("crd", "intents", "blocks", "policies", "webhooks")
        for obj in manifest(name)
    }
    assert {name for *_, name in writes} == {None, LEASE_NAME, *registered}
    assert {(verb, resource) for verb, _, resource, name in writes if not name} == {
        ("create", "events"),
        ("create", "holds"),
        ("patch", "holds"),
        *((verb, "deleteblocks") for verb in ("create", "patch", "delete")),
        ("create", "persistentvolumes"),
        ("patch", "persistentvolumes"),
        ("create", "volumesnapshots"),
        ("delete", "volumesnapshots"),
        ("patch", "volumesnapshotcontents"),
        ("delete", "volumesnapshotcontents"),
        # This is only a question, and nothing is stored.
        ("create", "subjectaccessreviews"),
    }
    assert "HELMHOLD_STORE" not in env(rendered)
    assert ("relay", "helmhold.dev", "holds", None) in rights(rendered, "central")


def test_a_dead_gate_is_asked_about_nothing_in_the_chart(binaries):
    rendered = render(binaries, VALUES | {"rbac": {"approvers": [{"kind": "Group", "name": "oncall"}]}})
    assert (ANCHOR.kind, ANCHOR.name) in rendered
    for obj in rendered.values():
        assert obj["metadata"].get("namespace") == "helmhold" or obj["metadata"]["annotations"][BYPASS] == "true"


def test_the_policy_arrives_with_rights_on_its_data_kinds_and_restarts_the_pods(binaries):
    policy = {"mode": "observe", "dataKinds": ["db.example.com/Cluster"], "rules": [{"labels": {"tier": "1"}}]}
    assert ("delete", "*", "*", None) in rights(render(binaries, VALUES | {"policy": policy}))
    rbac = NARROW | {"dataResources": {"db.example.com/Cluster": "clusters"}}
    rendered = render(binaries, VALUES | {"policy": policy, "rbac": rbac})
    parsed = parse_policy(rendered["ConfigMap", "helmhold"]["data"]["policy.yaml"].encode(), "chart")
    assert (parsed.mode, parsed.rules[0].labels) == (Mode.OBSERVE, {"tier": "1"})
    assert {verb for verb, group, *_ in rights(rendered) if group == "db.example.com"} == {"get", "list", "delete"}
    templates = [each["Deployment", "helmhold"]["spec"]["template"] for each in (rendered, render(binaries, VALUES))]
    assert templates[0] != templates[1]


def test_the_schema_knows_every_key_of_the_policy():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["policy"]["properties"]
    assert set(schema) == set(Policy().model_dump(by_alias=True))
    assert set(schema["rules"]["items"]["properties"]) == set(PolicyRule().model_dump(by_alias=True))


def test_googles_library_reads_the_projected_token(binaries):
    rendered = render(binaries, AGENT | {"google": {"workloadIdentityProvider": PROVIDER}})
    mounts = {each["name"]: each["mountPath"] for each in pod(rendered)["containers"][0]["volumeMounts"]}
    file = env(rendered)["GOOGLE_APPLICATION_CREDENTIALS"].removeprefix(f"{mounts['config']}/")
    info = identity_pool.Credentials.from_info(json.loads(rendered["ConfigMap", "helmhold"]["data"][file])).info
    (volume,) = (each for each in pod(rendered)["volumes"] if "projected" in each)
    token = volume["projected"]["sources"][0]["serviceAccountToken"]
    assert info["credential_source"]["file"] == f"{mounts[volume['name']]}/{token['path']}"
    assert token["audience"] == f"https:{info['audience']}"


def test_extra_variables_and_secrets_reach_the_container(binaries):
    more = {
        "env": {"HELMHOLD_LOG_FORMAT": "text"},
        "extraEnv": [{"name": "A", "value": "1"}],
        "envFromSecrets": ["slack"],
    }
    rendered = render(binaries, VALUES | more)
    assert (env(rendered)["HELMHOLD_LOG_FORMAT"], env(rendered)["A"]) == ("text", "1")
    assert pod(rendered)["containers"][0]["envFrom"] == [{"secretRef": {"name": "slack"}}]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"cluster": ""}, "set cluster"),
        ({"store": ""}, "set store to a bucket"),
        ({"store": "/var/snapshots"}, "store"),
        ({"recipients": []}, "set recipients"),
        ({"recipients": [str(IDENTITY)]}, "not an age public key"),
        ({"hostNetwork": True}, "the kubelet has 10250"),
        ({"rbac": {"connectGateway": True}}, "needs remediate's User"),
        ({"monitoring": {"rules": {"enabled": True, "disabled": ["HelmholdTypo"]}}}, "HelmholdTypo"),
        ({"mode": "agent"}, "set agent.project"),
        ({"mode": "observe"}, "embedded"),
        ({"policy": {"rules": [{"namespace": ["a"], "protect": "never"}]}}, "namespace"),
        ({"policy": {"dataKinds": ["db.example.com/Cluster"]}, "rbac": {"migrate": False}}, "set rbac.dataResources"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_that_would_protect_less_than_they_seem_to_are_refused(binaries, values, complaint):
    with pytest.raises(ValueError, match=complaint) as refusal:
        render(binaries, VALUES | values)
    assert str(IDENTITY) not in str(refusal.value)


def test_the_pods_leave_their_user_to_openshift_and_are_still_not_root(binaries):
    spec = pod(render(binaries, VALUES))
    settings = spec["securityContext"] | spec["containers"][0]["securityContext"]
    assert settings["runAsNonRoot"]
    assert not {"runAsUser", "runAsGroup", "fsGroup"} & set(settings)
    # The kubelet can tell that a user is not root only from a number.
    assert "\nUSER 65532:65532\n" in (CHART.parent / "Dockerfile").read_text()


def test_on_the_hosts_network_another_port_is_used_throughout_and_an_update_needs_no_spare_node(binaries):
    rendered = render(binaries, VALUES | {"hostNetwork": True, "port": 10260})
    assert "10250" not in json.dumps(list(rendered.values()))
    assert (pod(rendered)["hostNetwork"], pod(rendered)["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert rendered["Deployment", "helmhold"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0


def test_the_connect_agent_may_act_as_remediate_and_as_nobody_else(binaries):
    subjects = [{"kind": "User", "name": "remediate@central"}, {"kind": "Group", "name": "admins"}]
    rendered = render(binaries, AGENT | {"rbac": {"centralRemediate": subjects, "connectGateway": True}})
    assert rights(rendered, "connect-agent-sa") == {("impersonate", "", "users", "remediate@central")}


def test_the_chart_and_the_manual_name_the_image_of_this_version(binaries):
    assert pod(render(binaries, VALUES))["containers"][0]["image"].endswith(f":{version()}")
    assert f"\nversion: {version()}\n" in (CHART / "Chart.yaml").read_text()
    manual = "".join(page.read_text() for page in (CHART.parents[1] / "docs").glob("*.md"))
    assert set(re.findall(r"/helmhold:([\d.]+)", manual)) == {version()}


def test_a_shared_namespace_is_refused(binaries):
    with pytest.raises(ValueError, match="namespace of its own"):
        render(binaries, VALUES, "kube-system")


READS = {"get", "list"}
WRITES = READS | {"create", "patch", "delete"}


@pytest.mark.parametrize(
    ("rbac", "gate", "remediate"),
    [
        ({}, READS, WRITES),
        ({"migrate": False}, READS, READS),
        ({"countCustomResources": False}, set(), set()),
        ({"countCustomResources": False, "migrate": True}, set(), WRITES),
        (NARROW, set(), set()),
    ],
    ids=["default", "no migrate", "no reads", "only migrate", "neither"],
)
def test_what_each_mode_may_do_to_every_resource(binaries, rbac, gate, remediate):
    values = {"rbac": rbac | {"centralRemediate": [{"kind": "User", "name": "central"}]}}

    def on_everything(mode, subject="helmhold"):
        return {verb for verb, group, *_ in rights(render(binaries, mode | values), subject) if group == "*"}

    assert on_everything(AGENT) == gate
    assert on_everything(VALUES) == on_everything(PULLING) == on_everything(AGENT, "central") == remediate


@pytest.mark.parametrize(
    ("values", "has_budget"),
    [({}, False), ({"podDisruptionBudget": True}, True), ({"podDisruptionBudget": True, "replicas": 1}, False)],
)
def test_with_no_nodes_to_look_at_a_disruption_budget_has_to_be_asked_for(binaries, values, has_budget):
    assert (("PodDisruptionBudget", "helmhold") in render(binaries, VALUES | values)) is has_budget

"""What the chart renders from the values in infra/nats."""

import json
import subprocess

import pytest

from helmhold.settings import Settings
from helmhold.settings.incluster import InCluster
from helmhold.settings.slack import SlackSettings
from tests.infra.chart import VALUES, render
from tests.infra.test_chart_rendered import env, pod, rights
from tests.support.debian import promtool
from tests.support.nats import example_values

HUB = example_values("hub.yaml")
AGENT = example_values("agent.yaml") | {"cluster": "prod", "recipients": VALUES["recipients"]}
KNOWN = {f"HELMHOLD_{name.upper()}" for model in (Settings, InCluster, SlackSettings) for name in model.model_fields}


@pytest.mark.parametrize("values", [HUB, AGENT], ids=["hub", "agent"])
def test_the_certificate_is_a_file_where_the_setting_says_and_nothing_is_an_argument(binaries, values):
    rendered = render(binaries, values)
    (container,) = pod(rendered)["containers"]
    assert (container["command"], container.get("args")) == (["helmhold", values["mode"]], None)
    assert set(env(rendered)) - KNOWN <= {"AWS_REGION"}
    assert env(rendered)["HELMHOLD_NATS_URL"] == values["nats"]["url"]
    (mount,) = (each for each in container["volumeMounts"] if each["mountPath"] == env(rendered)["HELMHOLD_NATS_TLS"])
    assert {"name": mount["name"], "secret": {"secretName": "helmhold-nats"}} in pod(rendered)["volumes"]


def test_an_agent_remediates_with_the_rights_of_an_embedded_helmhold(binaries):
    rendered = render(binaries, AGENT)
    assert rights(rendered) == rights(render(binaries, VALUES))
    assert (env(rendered)["HELMHOLD_STORE"], "HELMHOLD_PUBSUB_PROJECT" in env(rendered)) == ("s3://BUCKET", False)


def test_a_hub_has_no_token_no_role_and_nothing_outside_its_namespace(binaries):
    rendered = render(binaries, HUB | {"networkPolicy": {"enabled": True}})
    assert {kind for kind, _ in rendered} == {"Deployment", "NetworkPolicy", "Service", "ServiceAccount"}
    assert pod(rendered)["automountServiceAccountToken"] is False
    assert not [volume for volume in pod(rendered)["volumes"] if "configMap" in volume]
    assert rendered["NetworkPolicy", "helmhold"]["spec"]["ingress"] == []
    assert "HELMHOLD_STORE" not in env(rendered)
    assert env(render(binaries, HUB | {"store": "s3://audit"}))["HELMHOLD_STORE"] == "s3://audit"


def test_a_url_with_a_login_comes_from_a_secret(binaries):
    (container,) = pod(render(binaries, HUB | {"nats": {"urlSecret": "login"}}))["containers"]
    (variable,) = (each for each in container["env"] if each["name"] == "HELMHOLD_NATS_URL")
    assert variable["valueFrom"] == {"secretKeyRef": {"name": "login", "key": "url"}}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (HUB | {"nats": {}}, "set nats.url"),
        (HUB | {"nats": {"url": "tls://hub:s3cret@nats"}}, "nats.urlSecret"),
        (HUB | {"nats": {"url": "nats:4222"}}, "must look like"),
        (HUB | {"nats": {"url": "tls://nats", "urlSecret": "login"}}, "not both"),
        (AGENT | {"agent": {"project": "central"}}, "not both"),
        (AGENT | {"store": ""}, "set store"),
        (AGENT | {"mode": "embedded"}, "mode: agent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_that_cannot_work_are_refused(binaries, values, complaint):
    with pytest.raises(ValueError, match=complaint) as refusal:
        render(binaries, values)
    assert "s3cret" not in str(refusal.value)


def test_prometheus_tells_what_a_hub_cannot(binaries, tmp_path):
    hub, agent = (
        render(binaries, values | {"monitoring": {"rules": {"enabled": True}}})["PrometheusRule", "helmhold"]["spec"]
        for values in (HUB, AGENT)
    )
    of_agent = {rule["alert"] for rule in agent["groups"][0]["rules"]}
    assert of_agent & {"HelmholdHubDown", "HelmholdGateDown", "HelmholdNatsUnreachable"} == {
        "HelmholdGateDown",
        "HelmholdNatsUnreachable",
    }
    situations = [
        ("1x20", "1x20", None),
        ("1x20", "1 0 0 1x20", None),
        ("1x20", "1 0x20", "HelmholdNatsUnreachable"),
        ("1 0x20", "1 stale", "HelmholdHubDown"),
    ]
    ours = '{job="helmhold", namespace="helmhold"}'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f"up{ours}", "values": up},
                {"series": f"helmhold_nats_connected{ours}", "values": connected},
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "10m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for up, connected, alert in situations
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps(hub))
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    command = [promtool(), "test", "rules", "tests.yaml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr

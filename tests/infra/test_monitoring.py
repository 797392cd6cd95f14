"""The chart's ServiceMonitor, and its alert rules as the real promtool evaluates them."""

import json
import re
import subprocess

import pytest

from helmhold.adapters import metrics
from tests.infra.chart import VALUES, render
from tests.support.debian import promtool

MONITORING = {"labels": {"release": "stack"}, "serviceMonitor": {"enabled": True}, "rules": {"enabled": True}}
HEALTHY = {'up{pod="a"}': "1x70", 'helmhold_open_holds{state="waiting"}': "0x70"}
FAILED_SNAPSHOTS = 'helmhold_snapshots_total{result="failed"}'


def latency(over_5_seconds):
    """Of a hundred requests a minute."""
    bounds = {"1.0": 100 - over_5_seconds, "5.0": 100 - over_5_seconds, "10.0": 100, "+Inf": 100}
    return {f'helmhold_gate_seconds_bucket{{le="{bound}"}}': f"0+{count}x70" for bound, count in bounds.items()}


# Each row has the series that differ from a healthy cluster's, with a sample a minute, and what fires at which minute.
SITUATIONS = {
    "all is well": (latency(0), {70: None}),
    "one replica of two is down": ({'up{pod="b"}': "0x70"}, {10: None}),
    "every replica is down": (
        {'up{pod="a"}': "1 0x70", 'helmhold_open_holds{state="waiting"}': "0 stale"},
        {2: None, 10: "HelmholdGateDown"},
    ),
    "there is no Pod at all": (dict.fromkeys(HEALTHY, "1 stale"), {10: "HelmholdGateDown"}),
    "nobody leads": ({'helmhold_open_holds{state="waiting"}': "0 stale"}, {4: None, 7: "HelmholdNoLeader"}),
    "one request failed": ({'helmhold_gate_requests_total{result="failed"}': "0 1x70"}, {3: None, 12: None}),
    "requests keep failing": ({'helmhold_gate_requests_total{result="failed"}': "0+1x70"}, {12: "HelmholdGateFailing"}),
    "requests are refused": ({'helmhold_gate_requests_total{result="refused"}': "0+9x70"}, {12: None}),
    "the gate is slow": (latency(5), {5: None, 12: "HelmholdGateSlow"}),
    "a Hold is stuck": ({'helmhold_open_holds{state="securing"}': "1x70"}, {4: None, 6: "HelmholdHoldNotSecured"}),
    "nobody answers": ({'helmhold_open_holds{state="waiting"}': "2x70"}, {59: None, 61: "HelmholdHoldUnanswered"}),
    "the first snapshot fails": ({FAILED_SNAPSHOTS: "_x20 1x50"}, {19: None, 21: "HelmholdSnapshotsFailing", 40: None}),
    "another snapshot fails": ({FAILED_SNAPSHOTS: "1x29 2x40"}, {29: None, 31: "HelmholdSnapshotsFailing", 50: None}),
    "an event is dropped": (
        {'helmhold_events_total{stage="notify", result="dropped"}': "_x20 1x50"},
        {21: "HelmholdEventsDropped", 40: None},
    ),
    "a pager is down": (
        {'helmhold_pager_requests_total{pager="pagerduty", result="failed"}': "0+2x70"},
        {5: None, 12: "HelmholdPagerFailing"},
    ),
}


@pytest.fixture(scope="module")
def rendered(binaries):
    return render(binaries, VALUES | {"monitoring": MONITORING})


def rules_of(rendered):
    (group,) = rendered["PrometheusRule", "helmhold"]["spec"]["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


def promtool_test(name, series, expected):
    ours = '{job="helmhold", namespace="helmhold", '
    return {
        "name": name,
        "interval": "1m",
        "input_series": [
            {"series": key.replace("{", ours), "values": each} for key, each in (HEALTHY | series).items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname, cluster) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{alert}", cluster="sandbox"}}', "value": 1}] if alert else [],
            }
            for minute, alert in expected.items()
        ],
    }


def test_each_rule_fires_when_it_should_and_no_other_does(rendered, tmp_path):
    (tmp_path / "rules.yaml").write_text(json.dumps(rendered["PrometheusRule", "helmhold"]["spec"]))
    tests = [promtool_test(name, *row) for name, row in SITUATIONS.items()]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    for command in (("check", "rules", "rules.yaml"), ("test", "rules", "tests.yaml")):
        result = subprocess.run([promtool(), *command], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
    assert {alert for _, expected in SITUATIONS.values() for alert in expected.values()} == {None, *rules_of(rendered)}


def test_the_rules_use_only_metrics_that_exist(rendered):
    used = re.findall(r"helmhold_\w+", " ".join(rule["expr"] for rule in rules_of(rendered).values()))
    served = re.findall(r"# TYPE (\w+)", metrics.exposition().decode())
    assert {name.removesuffix("_bucket") for name in used} <= set(served)


def test_the_service_monitor_finds_the_services_port(rendered):
    monitor, service = rendered["ServiceMonitor", "helmhold"], rendered["Service", "helmhold"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert [each["port"] for each in monitor["spec"]["endpoints"]] == [
        each["name"] for each in service["spec"]["ports"]
    ]
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert rendered[kind, "helmhold"]["metadata"]["labels"]["release"] == "stack"


def test_in_observe_mode_a_dead_gate_wakes_nobody_and_a_rule_can_be_left_out(binaries, rendered):
    monitoring = {"rules": {"enabled": True, "disabled": ["HelmholdGateSlow"]}}
    observing = render(binaries, VALUES | {"policy": {"mode": "observe"}, "monitoring": monitoring})
    severities = [rules_of(each)["HelmholdGateDown"]["labels"]["severity"] for each in (rendered, observing)]
    assert severities == ["critical", "warning"]
    assert set(rules_of(rendered)) - set(rules_of(observing)) == {"HelmholdGateSlow"}
    assert ("ServiceMonitor", "helmhold") not in observing


@pytest.mark.parametrize("values", [{}, {"monitoring": None}], ids=["by default", "with the values of 0.1"])
def test_a_cluster_needs_no_prometheus_operator(binaries, values):
    assert not [obj for obj in render(binaries, VALUES | values).values() if "coreos" in obj["apiVersion"]]

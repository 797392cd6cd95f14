"""The NetworkPolicy that the chart offers."""

import pytest

from tests.infra.chart import VALUES, render

CONTROL_PLANE = {"ipBlock": {"cidr": "172.16.0.0/28"}}
PROMETHEUS = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
ENABLED = {"enabled": True, "apiServer": [CONTROL_PLANE]}


@pytest.mark.parametrize("values", [{}, {"networkPolicy": None}], ids=["by default", "with an older chart's values"])
def test_there_is_none_unless_it_is_asked_for(binaries, values):
    assert ("NetworkPolicy", "helmhold") not in render(binaries, VALUES | values)


def test_it_admits_only_the_named_peers_to_the_gates_port(binaries):
    rendered = render(binaries, VALUES | {"port": 10260, "networkPolicy": ENABLED | {"monitoring": [PROMETHEUS]}})
    assert rendered["NetworkPolicy", "helmhold"]["spec"] == {
        "podSelector": rendered["Deployment", "helmhold"]["spec"]["selector"],
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [CONTROL_PLANE, PROMETHEUS], "ports": [{"protocol": "TCP", "port": 10260}]}],
    }


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"networkPolicy": {"enabled": True}}, "set networkPolicy.apiServer"),
        ({"networkPolicy": ENABLED | {"apiServer": [{"cidr": "172.16.0.0/28"}]}}, "cidr"),
        ({"networkPolicy": ENABLED, "hostNetwork": True, "port": 10260}, "the nodes' firewall"),
        ({"networkPolicy": ENABLED, "monitoring": {"serviceMonitor": {"enabled": True}}}, "block its scrapes"),
    ],
)
def test_one_that_would_not_do_its_job_is_refused(binaries, values, complaint):
    with pytest.raises(ValueError, match=complaint):
        render(binaries, VALUES | values)

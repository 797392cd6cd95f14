"""The dashboard's queries, as a real Prometheus answers them after it has scraped helmhold's own metrics."""

import json
import re

import pytest
import requests
from prometheus_client import Counter, Gauge, start_http_server
from prometheus_client.metrics import MetricWrapperBase

from helmhold.adapters import metrics
from helmhold.sandbox.processes import Process, free_port, wait_for
from tests.infra.chart import VALUES, render
from tests.support.debian import prometheus

OURS = [each for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]


@pytest.fixture(scope="module")
def queries(binaries):
    rendered = render(binaries, VALUES | {"monitoring": {"dashboard": {"enabled": True}}})
    config = rendered["ConfigMap", "helmhold-dashboard"]
    assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
    dashboard = json.loads(config["data"]["helmhold.json"])
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


@pytest.fixture
def ask(tmp_path):
    served, _ = start_http_server(0, "127.0.0.1")
    job = {"job_name": "helmhold", "static_configs": [{"targets": [f"127.0.0.1:{served.server_port}"]}]}
    (tmp_path / "config.yaml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = {"config.file": tmp_path / "config.yaml", "storage.tsdb.path": tmp_path, "web.listen-address": address}
    process = Process([prometheus(), *(f"--{name}={value}" for name, value in flags.items())], tmp_path / "log")
    try:
        process.wait_until(lambda: "ready to receive" in process.output(), "Prometheus")
        yield lambda query: requests.get(f"http://{address}/api/v1/query", {"query": query}, timeout=30).json()
    finally:
        process.kill()
        served.shutdown()


def use_every_metric():
    for metric in OURS:
        series = metric.labels(*metric._labelnames) if metric._labelnames else metric
        (series.inc if isinstance(metric, Counter | Gauge) else series.observe)(0.01)


def test_every_metric_has_a_panel(queries):
    used = {name.removesuffix("_bucket").removesuffix("_total") for name in re.findall(r"helmhold_\w+", str(queries))}
    assert used == {metric._name for metric in OURS}


def test_every_query_gives_a_number_with_the_labels_that_it_groups_by(queries, ask):
    for query in queries:
        filled = re.sub(r"\$(job|cluster)", ".*", query).replace("$__rate_interval", "1m")

        def answered(filled=filled):
            use_every_metric()
            return [each for each in ask(filled)["data"]["result"] if float(each["value"][1]) > 0]

        labels = {label for each in wait_for(answered, f"an answer to {filled}") for label in each["metric"]}
        assert labels == set(re.search(r"by \((.*?)\)", query)[1].split(", ")) - {"cluster", "le"}

"""The Terraform module against the real Google provider's schema, with every call to Google mocked."""

import json
import os
import re
import shutil
import subprocess

import pytest

from helmhold.alerts.notify.state import ROOT as NOTIFY_STATE
from helmhold.sandbox.binaries import conda_prefix
from helmhold.settings import Settings
from helmhold.settings.fleet import parse_clusters
from helmhold.settings.paging import PagingSettings
from helmhold.settings.slack import SlackSettings
from tests.infra.chart import CHART, render

MODULE = CHART.parent / "terraform"


@pytest.fixture(scope="module")
def tofu(tmp_path_factory):
    prefix = conda_prefix("terraform-google-7", ("opentofu>=1.11", "terraform-provider-google=7"))
    # A copy, because `init` writes a lock file with the hash of conda-forge's build.
    folder = tmp_path_factory.mktemp("terraform") / "module"
    shutil.copytree(MODULE, folder, ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars"))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "CHECKPOINT_DISABLE": "1", "NO_GCE_CHECK": "true"}

    def run(command, *args):
        line = [prefix / "bin" / "tofu", command, "-no-color", *args]
        result = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True, check=False)
        problems = [each for each in result.stdout.splitlines() if '"type":"test_' not in each]
        assert result.returncode == 0, "\n".join([*problems, result.stderr])
        return result.stdout

    # With -plugin-dir, no registry is asked.
    run("init", "-backend=false", f"-plugin-dir={prefix / 'plugins'}")
    return run


@pytest.fixture(scope="module")
def report(tofu):
    return [json.loads(line) for line in tofu("test", "-json", "-verbose").splitlines()]


@pytest.fixture(scope="module")
def state(report):
    return next(message["test_state"] for message in report if message["type"] == "test_state")


def test_the_module_is_formatted_and_valid(tofu):
    assert tofu("fmt", "-check", "-recursive") == ""
    assert json.loads(tofu("validate", "-json"))["diagnostics"] == []


def test_every_mocked_run_passes(report):
    runs = (MODULE / "tests" / "fleet.tftest.hcl").read_text().count('\nrun "')
    assert report[-1]["test_summary"] == {"status": "pass", "passed": runs, "failed": 0, "errored": 0, "skipped": 0}


def resources(state, kind):
    return {
        each.get("index"): each["values"]
        for each in state["values"]["root_module"]["resources"]
        if each["type"] == kind
    }


def test_each_function_exists_and_understands_its_variables(state):
    models = (Settings, SlackSettings, PagingSettings)
    known = {f"HELMHOLD_{name.upper()}" for model in models for name in model.model_fields}
    assert set(re.findall(r"HELMHOLD_\w+", (MODULE / "secrets.tf").read_text())) <= known
    env = {}
    for name, service in resources(state, "google_cloud_run_v2_service").items():
        (container,) = service["template"][0]["containers"]
        _, source, _, target = container["args"]
        assert f"def {target}(" in (CHART.parents[1] / source).read_text()
        env[name] = {each["name"]: each["value"] for each in container["env"]}
        assert set(env[name]) - known == {"THREADS"}
    assert set(parse_clusters(env["remediate"]["HELMHOLD_CLUSTERS"])) == {"prod", "stage", "eks"}


def test_the_chart_takes_each_clusters_values_and_runs_as_the_identity_that_may_publish(state, binaries):
    grants = resources(state, "google_pubsub_topic_iam_member")
    for name, values in state["values"]["outputs"]["chart_values"]["value"].items():
        rendered = render(binaries, values | {"image": {"repository": "helmhold"}})
        account = rendered["Deployment", "helmhold"]["spec"]["template"]["spec"]["serviceAccountName"]
        member = grants[f"events-{name}/cluster"]["member"]
        if credentials := rendered["ConfigMap", "helmhold"]["data"].get("google-credentials.json"):
            pool = json.loads(credentials)["audience"].partition("/providers/")[0]
            assert member == f"principal:{pool}/subject/system:serviceaccount:helmhold:{account}"
        else:
            assert member.endswith(f"/apps.svc.id.goog/subject/ns/helmhold/sa/{account}")


def test_notify_may_write_where_it_keeps_its_state(state):
    grants = resources(state, "google_storage_managed_folder_iam_member").values()
    (grant,) = (each for each in grants if f"{NOTIFY_STATE}/".startswith(each["managed_folder"]))
    assert (grant["role"], grant["member"].partition("@")[0]) == (
        "roles/storage.objectUser",
        "serviceAccount:helmhold-notify",
    )


def test_pubsubs_service_agent_is_created_before_it_is_granted_anything(state):
    everything = state["values"]["root_module"]["resources"]
    grants = [each for each in everything if "@gcp-sa-pubsub." in (each["values"].get("member") or "")]
    assert len({each["type"] for each in grants}) == 3
    assert all("google_workload_identity_service_agent.pubsub" in each["depends_on"] for each in grants)

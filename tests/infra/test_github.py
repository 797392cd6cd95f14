"""The Action, the pre-commit hook and the release workflow. Their steps run here as a runner would run them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from helmhold.model.base import dig
from helmhold.sandbox.binaries import conda_prefix
from tests.check.support import git, release, write

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
RELEASE = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]["release"]
VERSION = yaml.safe_load((ROOT / "infra/chart/Chart.yaml").read_text())["version"]


def run_step(job, name, folder, **env):
    (step,) = (step for step in job["steps"] if step.get("name") == name)
    command = ("bash", "-e", "-o", "pipefail", "-c", step["run"])
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, check=False)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Its last commit has two releases, and its working tree has lost one of them."""
    monkeypatch.chdir(write(tmp_path / "repository", {"my apps/db.yaml": release(), "other/a.yaml": release("a")}))
    git("init", "--quiet"), git("add", "."), git("commit", "--quiet", "--message", "Start")
    git("rm", "--quiet", "my apps/db.yaml")
    return tmp_path / "repository"


def test_actionlint_passes_the_workflow_and_the_actions_steps(tmp_path):
    programs = conda_prefix("actionlint", ["actionlint=1.7", "shellcheck"]) / "bin"
    # actionlint reads only workflows, so the Action's steps are put into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = [{"uses": "./", "with": {"paths": "apps"}}, *ACTION["runs"]["steps"]]
    jobs = {"check": {"runs-on": "ubuntu-latest", "steps": steps}}
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    shutil.copy(ROOT / "action.yml", tmp_path)
    write(tmp_path, {".github/workflows/action.yml": {"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs}})
    git("init", "--quiet", tmp_path)
    command = (programs / "actionlint", "-shellcheck", programs / "shellcheck")
    linted = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (linted.returncode, linted.stdout) == (0, "")


@pytest.mark.parametrize(
    ("inputs", "status", "says"),
    [
        ({}, 1, r"::error file=my apps/db.yaml.*manager-deleted"),
        ({"PATHS": "other\nmy apps\n"}, 1, "manager-deleted"),
        ({"PATHS": "other"}, 0, r"\A(?!.*manager-deleted)"),
        ({"FAIL_ON": "never"}, 0, "manager-deleted"),
        ({"REF": "0" * 40}, 2, "no commit to compare with"),
    ],
)
def test_the_action_annotates_summarises_and_fails(repository, tmp_path, inputs, status, says):
    (tmp_path / "helmhold").symlink_to(sys.prefix)
    (summary := tmp_path / "summary.md").touch()
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    defaults = {"REF": "HEAD", "PATHS": "", "FAIL_ON": ACTION["inputs"]["fail-on"]["default"]}
    done = run_step(ACTION["runs"], "Check the change", repository, **runner | defaults | inputs)
    assert done.returncode == status, done.stderr
    assert re.search(says, done.stdout, re.DOTALL)
    assert ("manager-deleted" in summary.read_text()) == ("manager-deleted" in done.stdout)


@pytest.mark.parametrize("untracked", [{}, {"my apps/moved.yaml": release()}])
def test_the_hook_fails_a_commit_that_only_deletes_a_release(repository, untracked):
    write(".", untracked)
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    done = subprocess.run([sys.executable, "-m", *shlex.split(hook["entry"])], capture_output=True, check=False)
    assert (hook["always_run"], done.returncode) == (True, 1)
    assert b"manager-deleted" in done.stdout


def test_the_released_chart_installs_the_image_that_is_signed_with_it(binaries, tmp_path):
    path = os.pathsep.join((str(binaries.helm().parent), f"{sys.prefix}/bin", os.environ["PATH"]))
    runner = {"PATH": path, "RUNNER_TEMP": str(tmp_path), "GITHUB_ENV": str(tmp_path / "env")}
    runner["GITHUB_REPOSITORY"] = "Example/Helmhold"
    assert (
        "The tag says 9.9.9" in run_step(RELEASE, "Name the release", ROOT, **runner, GITHUB_REF_NAME="v9.9.9").stdout
    )
    assert run_step(RELEASE, "Name the release", ROOT, **runner, GITHUB_REF_NAME=f"v{VERSION}").returncode == 0
    named = dict(line.split("=") for line in (tmp_path / "env").read_text().split())

    digest = "sha256:" + "a" * 64
    assert run_step(RELEASE, "Package the chart", ROOT, **runner | named, DIGEST=digest).returncode == 0
    command = (binaries.helm(), "show", "values", tmp_path / f"dist/helmhold-{VERSION}.tgz")
    values = yaml.safe_load(subprocess.run(command, capture_output=True, check=True).stdout)
    assert dig(values, "image", "repository").endswith("/example/helmhold")
    assert dig(values, "image", "tag") == f"{VERSION}@{digest}"


def test_a_released_wheel_has_the_runbook_and_links_to_it_in_the_repository_that_built_it(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    # The image is built from no more than these.
    for name in re.findall(r"^!(.+)", (ROOT / "infra/Dockerfile.dockerignore").read_text(), re.MULTILINE):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    runner = {"PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path)}
    runner |= {"GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "a/b", "GITHUB_REF_NAME": "v1.2.3"}
    for step in ("Link the runbook", "Build the wheel"):
        assert run_step(RELEASE, step, source, **runner).returncode == 0
    shutil.unpack_archive(next((tmp_path / "dist").glob("*.whl")), installed, "zip")

    def printed(*args):
        env = os.environ | {"PYTHONPATH": str(installed), "PYTHONUTF8": "1"}
        return subprocess.run([sys.executable, *args], cwd=tmp_path, env=env, capture_output=True, check=True).stdout

    assert printed("-m", "helmhold", "runbook") == (ROOT / "docs/on-call.md").read_bytes()
    link = printed("-c", "from helmhold.adapters.version import published_runbook; print(published_runbook())")
    assert link == b"https://git.example.com/a/b/blob/v1.2.3/docs/on-call.md\n"

"""Manifests to check, and a way to run `check` on them."""

import json
import subprocess
from pathlib import Path

import yaml

from helmhold.model.patches import apply_merge_patch
from tests.support.rig import invoke


def obj(api_version, kind, name, namespace="shop", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def chart_from(chart, kind="HelmRepository", **more):
    return {"spec": {"chart": chart, "sourceRef": {"kind": kind, "name": "charts"}, **more}}


def release(name="db", namespace="shop", **spec):
    spec = apply_merge_patch({"interval": "10m", "chart": chart_from("db")}, spec)
    return obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, namespace, spec=spec)


def source(kind, name="charts", **spec):
    return obj("source.toolkit.fluxcd.io/v1", kind, name, spec=spec)


def applier(name, path, **spec):
    spec = {"path": path, "prune": True, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}} | spec
    return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def labelled(manifest, labels):
    return apply_merge_patch(manifest, {"metadata": {"labels": labels}})


def text(content):
    return yaml.safe_dump_all(content if isinstance(content, list) else [content], sort_keys=False)


def write(folder, content):
    """`content` is the documents of one file, or {path: documents, text or bytes}. None leaves a file out."""
    files = content if isinstance(content, dict) and "kind" not in content else {"all.yaml": content}
    Path(folder).mkdir(exist_ok=True)
    for name, held in files.items():
        if held is not None:
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                held if isinstance(held, bytes) else (held if isinstance(held, str) else text(held)).encode()
            )
    return folder


def git(*args):
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    return subprocess.run(("git", *settings, *args), check=True, capture_output=True, text=True).stdout


class Report:
    def __init__(self, result):
        assert result.exit_code in (0, 1), result.output
        self.exit_code, self.text = result.exit_code, result.output
        self.findings, self.releases = (json.loads(result.stdout)[part] for part in ("findings", "releases"))
        self.verdicts = [each["verdict"] for each in self.releases]
        self.rules = [each["rule"] for each in self.findings]

    @property
    def gist(self):
        """The verdicts, then the rules, as words."""
        return " ".join((*self.verdicts, *self.rules))

    @property
    def graded(self):
        """Each finding's rule, with a `!` if it fails the check."""
        return " ".join(each["rule"] + "!" * (each["severity"] == "critical") for each in self.findings)

    @property
    def line(self):
        """The line that the first release points to."""
        first = self.releases[0]
        return first["file"], Path(first["file"]).read_text().splitlines()[first["line"] - 1].strip()


def report(*args, **options):
    return Report(invoke("check", "-o", "json", *args, **options))


def run(before, after, *flags):
    return invoke("check", "--before", write("before", before), "--after", write("after", after), *flags)


def compare(before, after, *flags):
    return Report(run(before, after, "-o", "json", *flags))


def complaint(result):
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    (line,) = result.stderr.splitlines()
    return line

"""What helmhold adds to real Helm commands, beside a second control plane that does not have it."""

import itertools
import json
import random
import re

import urllib3

from benchmarks.harness import DEFAULT_TICK, Figure, cluster, side_by_side
from helmhold.sandbox.processes import wait_for
from tests.support import objects

_ROUNDS = 21
_SMALL = [*objects.database(), objects.deployment(replicas=0)]


def upgrade_figures():
    with cluster() as guarded, cluster() as plain:
        guarded.start(env=DEFAULT_TICK)
        for size, manifests in (("small", _SMALL), ("1 MB", [*_SMALL, *_megabyte()])):
            with_it, without = side_by_side(_upgrading(guarded, manifests), _upgrading(plain, manifests), _ROUNDS)
            yield _ratio(f"`helm upgrade`, {size} manifest, with helmhold over without", with_it, without, 1.10)


def figures():
    with cluster() as guarded, cluster() as plain:
        guarded.start(env=DEFAULT_TICK)
        calls = _gate_calls_from_churn(guarded)
        yield Figure("Gate calls from Pod churn, status updates and unrelated writes", str(calls), "0", calls == 0)
        ours, theirs = guarded.app(), plain.app()
        ours.install(_SMALL)
        theirs.install(_SMALL)
        _refuse_deletes_by_policy(theirs)
        # Behind the policy alone the record stays marked, which changes nothing for a later try.
        held, refused = side_by_side(ours.uninstall_is_refused, theirs.uninstall_is_refused, _ROUNDS)
        yield _ratio("Refused uninstall, over a CEL policy that refuses the same deletes", held, refused, 2)


def _ratio(measure, ours, theirs, most):
    result = f"{ours / theirs:.2f}x ({ours * 1000:.0f} ms, {theirs * 1000:.0f} ms)"
    return Figure(measure, result, f"at most {most:.2f}x", ours / theirs <= most)


def _megabyte():
    words = random.Random(1).choices([f"word{number}" for number in range(300)], k=2500)
    return [objects.config(f"part-{number}", text=" ".join(words)) for number in range(52)]


def _upgrading(rig, manifests):
    """As people type it: the test helpers skip Helm's validation, which would make the baseline unfair."""
    app, counter = rig.app(), itertools.count()

    def upgrade():
        values = json.dumps({"objects": [*manifests, objects.config(round=str(next(counter)))]})
        app.helm("upgrade", "--install", app.name, app.chart, "-f", "-", stdin=values)

    return upgrade


def _gate_calls_from_churn(rig):
    app = rig.app()
    app.install(
        [objects.claim(), objects.deployment(replicas=20, revisionHistoryLimit=0, strategy={"type": "Recreate"})]
    )
    before = _gate_calls(rig)
    for image in ("web:2", "web:3", "web:4"):
        app.kubectl("set", "image", "deployment/web", f"main={image}")
        wait_for(
            lambda image=image: app.kubectl("get", "pods", "-o", "wide", "-o", "json").stdout.count(image) >= 20, "Pods"
        )
        app.kubectl("delete", "pods", "--all", "--wait=false")
        name = image.replace("web:", "unrelated-")
        for kind in (("secret", "generic"), ("configmap",)):
            app.kubectl("create", *kind, name, "--from-literal=a=b")
            app.kubectl("label", kind[0], name, "touched=yes")
        # The delete of a Secret does reach the gate, which saves its values.
        app.kubectl("delete", "configmap", name)
    return _gate_calls(rig) - before


def _gate_calls(rig):
    with urllib3.PoolManager(ca_certs=str(next(rig.state_dir.glob("gate-*.pem")))) as http:
        text = http.request("GET", f"{rig.gate_url}/metrics").data.decode()
    return round(sum(map(float, re.findall(r"^helmhold_gate_requests_total\S* (\S+)", text, re.MULTILINE))))


def _refuse_deletes_by_policy(app):
    api = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE"]}
    match = {"resourceRules": [rule], "objectSelector": {"matchLabels": {"app.kubernetes.io/managed-by": "Helm"}}}
    policy = {"matchConstraints": match, "validations": [{"expression": "false"}]}
    app.rig.apply(
        objects.obj(api, "ValidatingAdmissionPolicy", "refuse", spec=policy),
        objects.obj(
            api,
            "ValidatingAdmissionPolicyBinding",
            "refuse",
            spec={"policyName": "refuse", "validationActions": ["Deny"]},
        ),
    )
    wait_for(lambda: app.kubectl("delete", "service/db", "--dry-run=server", check=False).returncode, "the policy")

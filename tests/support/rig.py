"""A sandbox with the real `helmhold run` in front of its API server, with the rights that the chart gives it."""

import contextlib
import json
import re

import urllib3
from typer.testing import CliRunner

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Forbidden, Kube, NotFound, NotServed
from helmhold.cli import build_app
from helmhold.cli.holds import hold_json
from helmhold.installation.doctor import check_up
from helmhold.managers import MANAGERS
from helmhold.model.base import utc_now
from helmhold.model.hold import Hold
from helmhold.model.keys import HOLD, INTENT, SECRET, ObjectKey
from helmhold.model.names import BYPASS
from helmhold.model.record import RECORD_KINDS
from helmhold.sandbox.processes import Process, free_port, wait_for
from tests.infra import chart
from tests.support import objects
from tests.support.app import App
from tests.support.forked import PROGRAM, ForkedHelmhold

MINIMAL_CRDS = [
    objects.crd("helm.toolkit.fluxcd.io", "HelmRelease", ("v2beta1", "v2beta2", "v2")),
    *(objects.crd("source.toolkit.fluxcd.io", kind) for kind in ("HelmChart", "HelmRepository", "OCIRepository")),
    *(objects.crd("helm.cattle.io", kind) for kind in ("HelmChart", "HelmChartConfig")),
    objects.crd("config.projectsveltos.io", "ClusterSummary", ("v1beta1",)),
    objects.crd("config.projectsveltos.io", "ClusterProfile", ("v1beta1",), "Cluster"),
]

# The chart's values for each way to run helmhold, by the name of its ServiceAccount.
ACCOUNTS = {
    "helmhold": {},
    "agent": {"mode": "agent", "agent": {"project": "central"}},
    "pulling-agent": {"mode": "agent", "agent": {"project": "central", "pull": True}},
    "no-migrate": {"rbac": {"migrate": False}},
    "narrowed": {"rbac": {"countCustomResources": False, "migrate": False}},
}


def invoke(*args, env=None, stdin=None):
    """Run the CLI in this process, which saves a second of imports on every call."""
    arguments = [str(arg) for arg in args]
    return CliRunner().invoke(build_app(*arguments[:1]), arguments, stdin, env, catch_exceptions=False)


class Rig:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.kube = Kube(connect(kubeconfig=str(sandbox.kubeconfig)))
        self.state_dir = sandbox.folder / "state"
        self.env = {"KUBECONFIG": str(sandbox.kubeconfig), "HELMHOLD_STATE_DIR": str(self.state_dir)}
        self.gate_url = f"https://127.0.0.1:{free_port()}"
        self.process = None
        self._accounts = {}
        self._namespaces = set()
        self._is_default = False

    def install_minimal_crds(self):
        self.install_crds(*MINIMAL_CRDS)

    def install_crds(self, *crds):
        self.apply(*crds)
        for crd in crds:
            self.await_kind(objects.kind_defined_by(crd))

    def await_kind(self, kind):
        def served():
            try:
                return self.kube.count(kind) >= 0
            except NotServed:
                return False

        wait_for(served, f"the API server to serve {kind.kind}")

    def start(self, *flags, env=None, command="run", program=PROGRAM):
        """Start helmhold, or restart it with other settings."""
        pulls = {"HELMHOLD_PULL", "HELMHOLD_NATS_URL"} & set(env or {})
        account = self.as_chart("helmhold" if command == "run" else "pulling-agent" if pulls else "agent")
        settings = self.env | account | {"HELMHOLD_TICK_SECONDS": "2"} | (env or {})
        command = [*program, command, "--gate-url", self.gate_url, *map(str, flags)]
        starts = self.output().count("Guarding cluster")
        self.process = self.sandbox.spawn(
            "helmhold", command, settings, ForkedHelmhold if program == PROGRAM else Process
        )
        self._is_default = not flags and not env and program == PROGRAM
        self.process.wait_until(lambda: self.output().count("Guarding cluster") > starts, "helmhold to start")
        self.process.wait_until(lambda: all(check.ok for check in check_up(self.kube, "default")), "the gate to answer")

    def kill(self):
        self._is_default = False
        self.process.kill()

    def restore_defaults(self):
        if not self._is_default:
            self.start()

    def output(self):
        return self.process.output() if self.process else ""

    @property
    def gate_certificate(self):
        return str(next(self.state_dir.glob("gate-*.pem")))

    def metric(self, name):
        """The sum over all of its labels."""
        with urllib3.PoolManager(ca_certs=self.gate_certificate) as http:
            text = http.request("GET", f"{self.gate_url}/metrics").data.decode()
        return sum(map(float, re.findall(rf"^{re.escape(name)}(?:{{.*}})? (.*)$", text, re.MULTILINE)))

    def app(self, **options):
        app = App(self, **options)
        self._namespaces.add(app.namespace)
        return app

    def tidy(self):
        """Remove the releases, managers, Intents and Holds of a test, so that helmhold has nothing to go on tending."""
        bypass = {"metadata": {"annotations": {BYPASS: "true"}, "finalizers": None}}
        while self._namespaces:
            namespace = self._namespaces.pop()
            records = [obj for kind in RECORD_KINDS for obj in self.kube.list(kind, namespace, "owner=helm", True)]
            for obj in (*records, *(obj for kind in MANAGERS for obj in self.kube.list(kind, namespace))):
                with contextlib.suppress(NotFound):
                    self.kube.delete(ObjectKey.of(self.kube.patch(ObjectKey.of(obj), bypass)))
        for key in map(ObjectKey.of, self.kube.list(INTENT, metadata_only=True)):
            self.kube.delete(key)
        for key in map(ObjectKey.of, self.kube.list(HOLD, metadata_only=True)):
            wait_for(lambda key=key: self._has_deleted_hold(key, bypass), f"{key} to go")

    def _has_deleted_hold(self, key, bypass):
        with contextlib.suppress(NotFound):
            self.kube.patch(key, bypass)
            try:
                self.kube.delete(key)
            except Forbidden:
                # No bypass counts while the Hold is migrating.
                self.kube.patch(key, {"status": {"migration": None}}, subresource="status")
                return False
        return True

    def apply(self, *manifests):
        return [self.kube.apply(manifest) for manifest in manifests]

    def cli(self, *args, exit_code=0, env=None, stdin=None):
        result = invoke(*args, env=self.env | (env or {}), stdin=stdin)
        assert exit_code in (None, result.exit_code), result.output
        return result

    def run_cli(self, *args, env=None):
        """In a process of its own, for use from a thread."""
        return self.sandbox.run(*PROGRAM, *args, env=self.env | (env or {}), check=False)

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "-o", "json", **options).stdout)

    def answer(self, answer, hold, *flags):
        return self.json(answer, hold["id"], "--yes", *flags)

    def holds(self, namespace, rule=None):
        """As `helmhold holds --all -o json` gives them, but cheap enough to poll."""
        here = (Hold.of(obj) for obj in self.kube.list(HOLD) if namespace in json.dumps(obj["spec"]))
        found = (hold_json(hold, utc_now()) for hold in sorted(here, key=lambda hold: hold.created))
        return [hold for hold in found if rule in (None, hold["rule"])]

    def await_hold(self, namespace, rule=None, state="waiting", timeout=60):
        def found():
            return [hold for hold in self.holds(namespace, rule) if hold["state"] == state]

        return wait_for(found, f"a {state} Hold ({rule}) in {namespace}", timeout)[-1]

    def alerts(self, *title_parts):
        """The alerts printed so far with all of these in the title, each on one line."""
        printed = re.findall(r"^== .*?\n\n", self.output(), re.MULTILINE | re.DOTALL)
        titled = (text for text in printed if all(part in text.partition("\n")[0] for part in title_parts))
        return [" ".join(text.split()) for text in titled]

    def settle(self):
        """Wait until helmhold has handled what happened so far, before asserting that it did nothing."""
        marker = self.app(name="marker")
        marker.install([objects.config()])
        marker.await_snapshot(1)

    @contextlib.contextmanager
    def refusing_writes_to(self, plural):
        """Make the API server itself refuse new objects of one of helmhold's kinds."""
        api, name = "admissionregistration.k8s.io/v1", f"refuse-{plural}"
        rule = {"apiGroups": ["helmhold.dev"], "apiVersions": ["*"], "resources": [plural], "operations": ["CREATE"]}
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
        made = self.apply(
            objects.obj(api, "ValidatingAdmissionPolicy", name, spec=policy),
            objects.obj(
                api, "ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}
            ),
        )
        fields = dict.fromkeys(("cluster", "rule", "operation", "message", "requester", "fingerprint"), "")
        probe = json.dumps(objects.obj("helmhold.dev/v1", "Hold", "probe", spec=fields))

        def refused():
            return self.sandbox.kubectl("create", "--dry-run=server", "-f", "-", stdin=probe, check=False).returncode

        try:
            wait_for(refused, "the policy to start")
            yield
        finally:
            for obj in made:
                self.kube.delete(ObjectKey.of(obj))
            wait_for(lambda: not refused(), "the policy to end")

    def as_user(self, name, *rules):
        """The environment of a ServiceAccount with exactly these permissions."""
        rbac, account = "rbac.authorization.k8s.io/v1", objects.obj("v1", "ServiceAccount", name)
        account["metadata"]["namespace"] = "default"
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        self.apply(
            account,
            objects.obj(rbac, "ClusterRole", name, rules=list(rules)),
            objects.obj(rbac, "ClusterRoleBinding", name, subjects=[subject], roleRef=role),
        )
        return self._as_account(name, "default")

    def as_approver(self, name="oncall"):
        """The environment of somebody who has the chart's role helmhold-approver, and no key or store."""
        name = f"approver-{name}"
        if name not in self._accounts:
            role = chart.render(self.sandbox.binaries, chart.VALUES)["ClusterRole", "helmhold-approver"]
            env = self.as_user(name, *role["rules"]) | {"HELMHOLD_STATE_DIR": str(self.sandbox.folder / "no-state")}
            kube = Kube(connect(kubeconfig=env["KUBECONFIG"]))
            wait_for(lambda: kube.may("list", HOLD, ""), "the role to take effect")
            self._accounts[name] = env
        return self._accounts[name]

    def as_chart(self, name="helmhold"):
        """The environment of the chart's ServiceAccount, with the roles that it renders for one of ACCOUNTS."""
        return self._with_roles(name, ACCOUNTS[name] | {"serviceAccount": {"name": name}})

    def as_central_remediate(self):
        """The environment of a fleet's remediate function, with the role that an agent's chart gives it."""
        subject = {"kind": "ServiceAccount", "name": "central", "namespace": chart.NAMESPACE}
        return self._with_roles("central", ACCOUNTS["agent"] | {"rbac": {"centralRemediate": [subject]}})

    def _with_roles(self, name, values):
        """Only the roles that are bound to the account, and under its name, so that several sets fit in one cluster."""
        if name in self._accounts:
            return self._accounts[name]
        rendered = chart.render(self.sandbox.binaries, chart.VALUES | values)
        account = objects.within(chart.NAMESPACE, objects.obj("v1", "ServiceAccount", name))
        self.apply(objects.obj("v1", "Namespace", chart.NAMESPACE), account)
        for binding in rendered.values():
            if name in [subject["name"] for subject in binding.get("subjects", ())]:
                role = rendered[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
                for metadata in (role["metadata"], binding["metadata"], binding["roleRef"]):
                    metadata["name"] += f"-of-{name}"
                self.apply(role, binding)
        env = self._accounts[name] = self._as_account(name, chart.NAMESPACE)
        kube = Kube(connect(kubeconfig=env["KUBECONFIG"]))
        wait_for(lambda: kube.may("list", SECRET, ""), "the roles to take effect")
        return env

    def _as_account(self, name, namespace):
        token = self.sandbox.kubectl("create", "token", name, "-n", namespace, "--duration=24h").stdout.strip()
        path = self.sandbox.folder / f"{namespace}-{name}.kubeconfig"
        return {"KUBECONFIG": str(self.sandbox.write_kubeconfig(path, token))}

"""What every controller needs from a sandbox: objects, CRDs, an identity and a process."""

import json

import urllib3

from helmhold.sandbox.processes import free_port


def apply(sandbox, *objects):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return sandbox.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=items)


def get(sandbox, kind, name, namespace="default"):
    """The object, or None."""
    found = sandbox.kubectl("get", kind, name, "-n", namespace, "--ignore-not-found", "-o", "json").stdout
    return json.loads(found) if found else None


def select(sandbox, kind, selector, namespace):
    found = sandbox.kubectl("get", kind, "-l", selector, "-n", namespace, "-o", "json").stdout
    return json.loads(found)["items"]


def patch_status(sandbox, kind, name, namespace, status):
    patch = json.dumps({"status": status})
    sandbox.kubectl("patch", kind, name, "-n", namespace, "--subresource=status", "--type=merge", "-p", patch)


def condition(obj, name):
    """The condition of that type, or an empty dict."""
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == name), {})


def install_crds(sandbox, folder):
    sandbox.kubectl("apply", "--server-side", "-f", folder)
    sandbox.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", folder)


def kubeconfig_for(sandbox, namespace, account):
    """A kubeconfig file with a token of an existing ServiceAccount."""
    token = sandbox.kubectl("create", "token", account, "-n", namespace, "--duration=24h").stdout.strip()
    return sandbox.write_kubeconfig(sandbox.folder / f"{namespace}.{account}.kubeconfig", token)


def admin_account(sandbox, namespace, account):
    """Create a ServiceAccount bound to cluster-admin, and return its kubeconfig file."""
    rbac = "rbac.authorization.k8s.io"
    identity = {"name": account, "namespace": namespace}
    apply(
        sandbox,
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": identity},
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"{namespace}-{account}"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", **identity}],
        },
    )
    return kubeconfig_for(sandbox, namespace, account)


def spawn_controller(sandbox, program, flags, *, namespace, account, command=None, env=None):
    """Start a program as that ServiceAccount, under the file name that it has in its image."""
    home = sandbox.folder / program.name
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    # A Go client's default user agent, and so its field manager, is the name of its binary.
    link = home / (command or account)
    link.unlink(missing_ok=True)
    link.symlink_to(program)
    own = {
        "KUBECONFIG": str(admin_account(sandbox, namespace, account)),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        **{f"HELM_{part}_HOME": str(home / "helm") for part in ("CACHE", "CONFIG", "DATA")},
    }
    return sandbox.spawn(program.name, [link, *flags], own | (env or {}))


def loopback_address():
    return f"127.0.0.1:{free_port()}"


def answers(url):
    try:
        return urllib3.request("GET", url, retries=False, timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False

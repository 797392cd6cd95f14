"""A kubeconfig for a port on this machine that is not an API server's."""

import json


def write_kubeconfig(folder, port, *contexts, **cluster):
    config = {
        "clusters": [{"name": "local", "cluster": {"server": f"https://127.0.0.1:{port}"} | cluster}],
        "contexts": [{"name": name, "context": {"cluster": "local"}} for name in contexts],
        "current-context": contexts[0],
    }
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return path

"""A stand-in for k3s's Helm plugin: `set_status.py KUBECTL --namespace NAMESPACE RELEASE STATUS`.

It rewrites the newest record with one PUT, as whoever KUBECONFIG names. It is not upstream's code.
"""

import argparse
import base64
import gzip
import json
import os
import subprocess
import sys
import time


def main():
    parser = argparse.ArgumentParser()
    for name in ("kubectl", "--namespace", "release", "status"):
        parser.add_argument(name)
    args = parser.parse_args()
    kind = os.environ.get("HELM_DRIVER") or "secret"
    kubectl = [args.kubectl, "--namespace", args.namespace]
    listing = [*kubectl, "get", kind, "-l", f"owner=helm,name={args.release}", "-o", "json"]
    records = json.loads(subprocess.check_output(listing))["items"]
    record = max(records, key=lambda item: int(item["metadata"]["labels"]["version"]))

    # The API wraps a Secret's data in a second layer of base64.
    layers = 2 if kind == "secret" else 1
    data = record["data"]["release"]
    for _ in range(layers):
        data = base64.b64decode(data)
    release = json.loads(gzip.decompress(data))
    release["info"]["status"] = args.status
    data = gzip.compress(json.dumps(release).encode())
    for _ in range(layers):
        data = base64.b64encode(data)

    record["data"]["release"] = data.decode()
    record["metadata"]["labels"] |= {"status": args.status, "modifiedAt": str(int(time.time()))}
    replace = [*kubectl, "replace", "--field-manager=helm-set-status", "-f", "-"]
    return subprocess.run(replace, input=json.dumps(record), text=True, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

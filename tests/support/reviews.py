"""AdmissionReviews that a test sends to its own gate, where the API server would."""

import json
import warnings
from urllib.parse import urlsplit

import urllib3

from helmhold.adapters.registration import live_webhooks

WRONG_PATH = "/gate-key-" + "0" * 64


def registered_path(kube):
    """That of the validating webhooks."""
    config = live_webhooks(kube)[-1]["webhooks"][0]["clientConfig"]
    return urlsplit(config["url"]).path if "url" in config else config["service"].get("path", "")


def delete_review(obj):
    request = {"uid": "1", "operation": "DELETE", "userInfo": {"username": "ci"}, "oldObject": obj}
    return json.dumps({"request": request})


def post(url, body="{}"):
    """With the default body, 400 means that the gate answers on this path, and 403 that it does not."""
    with warnings.catch_warnings(action="ignore"), urllib3.PoolManager(cert_reqs="CERT_NONE") as pool:
        return pool.request("POST", url, body=body, retries=False, timeout=30)

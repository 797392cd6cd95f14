"""Slack's interactivity requests over HTTP. This is the one address that anyone can reach."""

import json
import logging

from flask import Request, Response
from slack_sdk.signature import SignatureVerifier

from helmhold.adapters import metrics
from helmhold.alerts.approve import Approver
from helmhold.model.errors import BadInput, Refused

log = logging.getLogger(__name__)

# A click carries its whole message, URL-encoded.
_MAX_BYTES = 2**20


def answer_click(verifier: SignatureVerifier, approver: Approver, request: Request) -> Response:
    # Cloud Run keeps requests for /healthz from reaching the container.
    if request.method == "GET" and request.path in ("/health", "/healthz"):
        return _plain(200, "ok")
    if (request.method, request.path) == ("GET", "/metrics"):
        return Response(metrics.click_exposition(), mimetype="text/plain")
    request.max_content_length = _MAX_BYTES
    if not verifier.is_valid_request(request.get_data(), dict(request.headers)):
        metrics.CLICKS.labels("bad-signature").inc()
        return _plain(401, "the signature is wrong, missing or more than five minutes old")
    try:
        # Slack's check of our certificate is a request with no payload.
        if "payload" in request.form:
            approver.handle(json.loads(request.form["payload"]))
    except (BadInput, json.JSONDecodeError):
        metrics.CLICKS.labels("malformed").inc()
        return _plain(400, "not a press of one of helmhold's buttons")
    except Refused as refusal:
        return _plain(403, str(refusal))
    return Response(status=200)


def _plain(status: int, text: str) -> Response:
    if status != 200:
        log.warning("approve: %s", text)
    return Response(f"{text}\n", status, mimetype="text/plain")

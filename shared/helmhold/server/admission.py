"""The gate as an HTTP endpoint."""

import json
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from flask import Request, Response

from helmhold.adapters import metrics
from helmhold.adapters.gate_paths import AcceptedPaths
from helmhold.adapters.path_secret import is_for_saving
from helmhold.gate.admission import MAX_REVIEW_BYTES, AdmissionRequest, Reply, parse_review
from helmhold.gate.gate import Gate
from helmhold.model.errors import BadInput, HelmholdError

log = logging.getLogger(__name__)


class HttpAnswer(NamedTuple):
    status: int
    body: str
    mimetype: str = "text/plain"


def unverified() -> HttpAnswer:
    """The body of the request is not read. Nothing is logged either, because anyone could fill the log that way."""
    metrics.GATE_UNVERIFIED.inc()
    return HttpAnswer(403, "helmhold answers only the API server, on the secret path of its registered webhooks\n")


def refuse_unverified(paths: AcceptedPaths, request: Request) -> Response | None:
    if paths.accepts(request.path):
        return None
    answer = unverified()
    return Response(answer.body, answer.status, mimetype=answer.mimetype)


def answer_admission(gate: Gate, request: Request) -> Response:
    """For the gate as a function, whose platform does the queueing."""
    request.max_content_length = MAX_REVIEW_BYTES
    try:
        review = parse_review(request.get_data(cache=False))
    except BadInput as error:
        return Response(f"{error}\n", 400, mimetype="text/plain")
    decide = gate.save_secret if is_for_saving(request.path) else gate.answer
    answer = http_answer(review, lambda: decide(review), time.monotonic())
    return Response(answer.body, answer.status, mimetype=answer.mimetype)


def http_answer(review: AdmissionRequest, decide: Callable[[], Reply], arrived: float) -> HttpAnswer:
    try:
        reply = decide()
    except HelmholdError as error:
        metrics.GATE_REQUESTS.labels("failed").inc()
        # An HTTP error leaves it to the webhook's failure policy: only the object webhooks fail closed.
        log.warning("gate: %s", error)
        return HttpAnswer(500, f"helmhold cannot decide: {error}")
    finally:
        metrics.GATE_SECONDS.observe(time.monotonic() - arrived)
    metrics.GATE_REQUESTS.labels("busy" if reply.retry_after else "refused" if reply.refusal else "admitted").inc()
    return HttpAnswer(200, json.dumps(reply.review(review.uid)), "application/json")

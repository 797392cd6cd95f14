"""The gate as an HTTP endpoint."""

import json
import logging

from flask import Request, Response

from helmhold.adapters import metrics
from helmhold.guard.gate import Gate
from helmhold.model.admission import MAX_REVIEW_BYTES, parse_review
from helmhold.model.errors import BadInput, HelmholdError

log = logging.getLogger(__name__)


def answer_admission(gate: Gate, request: Request) -> Response:
    request.max_content_length = MAX_REVIEW_BYTES
    try:
        review = parse_review(request.get_data(cache=False))
    except BadInput as error:
        return Response(f"{error}\n", 400, mimetype="text/plain")
    try:
        with metrics.GATE_SECONDS.time():
            reply = gate.answer(review)
    except HelmholdError as error:
        metrics.GATE_REQUESTS.labels("failed").inc()
        # An HTTP error leaves it to the webhook's failure policy: only the object webhooks fail closed.
        log.warning("gate: %s", error)
        return Response(f"helmhold cannot decide: {error}", 500, mimetype="text/plain")
    metrics.GATE_REQUESTS.labels("refused" if reply.refusal else "admitted").inc()
    return Response(json.dumps(reply.review(review.uid)), mimetype="application/json")

"""A stage as an HTTP function: one CloudEvent in, and a batch of the events that it gave rise to out."""

import logging

from flask import Request, Response

from helmhold.adapters.bus import Handler
from helmhold.model.cloudevent import MAX_EVENT_BYTES, decode_event, encode_event
from helmhold.model.errors import BadInput, HelmholdError

log = logging.getLogger(__name__)


def handle_event(handler: Handler, request: Request) -> Response:
    request.max_content_length = MAX_EVENT_BYTES
    try:
        produced = [encode_event(event) for event in handler(decode_event(request.get_data(), dict(request.headers)))]
    except HelmholdError as error:
        log.warning("%s", error)
        return Response(f"{error}\n", 400 if isinstance(error, BadInput) else 503, mimetype="text/plain")
    return Response(b"[" + b",".join(produced) + b"]", mimetype="application/cloudevents-batch+json")

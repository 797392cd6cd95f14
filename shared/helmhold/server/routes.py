"""The HTTP routes of the long-running process."""

import re
import threading
import time

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.adapters.metrics import exposition
from helmhold.guard.gate import Gate
from helmhold.model.admission import MAX_REVIEW_BYTES, parse_review
from helmhold.model.base import labels_of
from helmhold.model.errors import BadInput
from helmhold.server.admission import http_answer
from helmhold.server.lanes import Lane

_SHARE_FOR_WAITING = 0.3


def application(gate: Gate, threads: int, stopping: threading.Event) -> Starlette:
    # Deletes come by the thousand. A write that waited behind them would time out, and be stored unchecked.
    deletes, others = Lane("gate-deletes", threads), Lane("gate", threads)

    async def admit(request: Request) -> Response:
        arrived = time.monotonic()
        try:
            review = parse_review(await request.body())
        except (BadInput, ClientDisconnect) as error:
            return PlainTextResponse(f"{error}\n", 400)
        timeout = _timeout_of(request)
        is_bulk = review.operation == "DELETE" and labels_of(review.obj).get("owner") != "helm"
        answer = await (deletes if is_bulk else others).run(
            lambda: http_answer(review, lambda: gate.answer(review, arrived, timeout), arrived),
            instead=lambda: http_answer(review, lambda: gate.turn_away(review), arrived),
            patience=timeout * _SHARE_FOR_WAITING,
        )
        return Response(answer.body, answer.status, media_type=answer.mimetype)

    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    # Readiness ignores the API server, the store and Pub/Sub, or an outage there would take out every replica at once.
    async def ready(request: Request) -> Response:
        return PlainTextResponse("stopping\n", 503) if stopping.is_set() else await alive(request)

    async def metrics(_: Request) -> Response:
        return Response(exposition(), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/{path:path}", admit, methods=["POST"]),
        Route("/healthz", alive),
        Route("/readyz", ready),
        Route("/metrics", metrics),
    ]
    return Starlette(routes=routes, max_body_size=MAX_REVIEW_BYTES)


def _timeout_of(request: Request) -> float:
    """The API server says how long it will wait. Gardener, for one, shortens the timeout that we register."""
    found = re.fullmatch(r"([1-9][0-9]?)s", request.query_params.get("timeout", ""))
    return int(found[1]) if found else GATE_TIMEOUT_SECONDS

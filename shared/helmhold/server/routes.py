"""The HTTP routes of the long-running process."""

import re
import threading
import time
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from helmhold.adapters.gate_paths import AcceptedPaths
from helmhold.adapters.manifests import GATE_TIMEOUT_SECONDS
from helmhold.adapters.metrics import exposition
from helmhold.adapters.path_secret import is_for_saving
from helmhold.gate.admission import MAX_REVIEW_BYTES, parse_review
from helmhold.gate.gate import Gate
from helmhold.model.base import labels_of
from helmhold.model.errors import BadInput
from helmhold.server.admission import HttpAnswer, http_answer, unverified
from helmhold.server.lanes import Lane

_SHARE_FOR_WAITING = 0.3


def application(gate: Gate, paths: AcceptedPaths, threads: int, stopping: threading.Event) -> Starlette:
    # Deletes come by the thousand. A write that waited behind them would time out, and be stored unchecked.
    deletes, others = Lane("gate-deletes", threads), Lane("gate", threads)
    # A slow store must not keep any decision waiting.
    secrets = Lane("gate-secrets", threads)
    # Whoever does not know the path waits here, and takes no thread from the API server's requests.
    strangers = Lane("gate-paths", threads)

    async def is_from_api_server(path: str, patience: float) -> bool:
        return paths.knows(path) or await strangers.run(
            lambda: paths.accepts(path), instead=lambda: paths.knows(path), patience=patience
        )

    async def admit(request: Request) -> Response:
        arrived, timeout = time.monotonic(), _timeout_of(request)
        if not await is_from_api_server(request.scope["path"], timeout * _SHARE_FOR_WAITING):
            refusal = unverified()
            return PlainTextResponse(refusal.body, refusal.status)
        try:
            review = parse_review(await request.body())
        except (BadInput, ClientDisconnect) as error:
            return PlainTextResponse(f"{error}\n", 400)
        if is_for_saving(request.scope["path"]):
            answer = await secrets.run(
                lambda: http_answer(review, lambda: gate.save_secret(review), arrived),
                instead=lambda: HttpAnswer(503, "helmhold had no time to save this Secret"),
                patience=timeout * _SHARE_FOR_WAITING,
            )
            return Response(answer.body, answer.status, media_type=answer.mimetype)
        is_bulk = review.operation == "DELETE" and labels_of(review.obj).get("owner") != "helm"
        answer = await (deletes if is_bulk else others).run(
            lambda: http_answer(review, lambda: gate.answer(review, arrived, timeout), arrived),
            instead=lambda: http_answer(review, lambda: gate.turn_away(review), arrived),
            patience=timeout * _SHARE_FOR_WAITING,
        )
        return Response(answer.body, answer.status, media_type=answer.mimetype)

    # Readiness ignores the API server, the store and the bus, or an outage there would take out every replica at once.
    probes = operations(lambda: "stopping" if stopping.is_set() else None)
    return Starlette(routes=[Route("/{path:path}", admit, methods=["POST"]), *probes], max_body_size=MAX_REVIEW_BYTES)


def operations(why_not_ready: Callable[[], str | None]) -> list[Route]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(request: Request) -> Response:
        return PlainTextResponse(f"{reason}\n", 503) if (reason := why_not_ready()) else await alive(request)

    async def metrics(_: Request) -> Response:
        return Response(exposition(), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", alive), Route("/readyz", ready), Route("/metrics", metrics)]


def _timeout_of(request: Request) -> float:
    """The API server says how long it will wait. Gardener, for one, shortens the timeout that we register."""
    found = re.fullmatch(r"([1-9][0-9]?)s", request.query_params.get("timeout", ""))
    return int(found[1]) if found else GATE_TIMEOUT_SECONDS

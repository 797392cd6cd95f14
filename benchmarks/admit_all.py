"""A webhook that admits everything, on helmhold's own HTTP server: `admit_all.py PORT PEM`."""

import sys
from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from helmhold.gate.admission import ADMIT
from helmhold.server.tls import listen, serve


async def admit(request):
    return JSONResponse(ADMIT.review((await request.json())["request"]["uid"]))


app = Starlette(routes=[Route("/{path:path}", admit, methods=["POST"])])
serve(listen("127.0.0.1", int(sys.argv[1])), Path(sys.argv[2]), 1, lambda _: app, 0)

import functions_framework
from flask import Request, Response

from helmhold.server.functions import handle_event
from helmhold.settings import load_settings
from helmhold.wiring import alerts
from helmhold.wiring.logs import configure_logging

_settings = load_settings()
configure_logging(_settings)
_stage = alerts.notifier(_settings)


@functions_framework.http
def notify(request: Request) -> Response:
    return handle_event(_stage.handle, request)

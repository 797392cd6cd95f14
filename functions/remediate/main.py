import functions_framework
from flask import Request, Response

from helmhold.server.starting import quick_start

with quick_start():
    from helmhold.model.events import Topic
    from helmhold.server.functions import StageFunction
    from helmhold.settings import load_settings
    from helmhold.wiring.fleet import remediate_handler
    from helmhold.wiring.logs import configure_logging

    _settings = load_settings()
    configure_logging(_settings)
    _function = StageFunction(_settings, "remediate", [Topic.FINDINGS, Topic.DECISIONS], remediate_handler(_settings))


@functions_framework.http
def remediate(request: Request) -> Response:
    return _function(request)

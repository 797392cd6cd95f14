import functions_framework
from flask import Request, Response

from helmhold.server.starting import quick_start

with quick_start():
    from helmhold.events import classify as stage
    from helmhold.model.events import Topic
    from helmhold.server.functions import StageFunction
    from helmhold.settings import load_settings
    from helmhold.wiring.logs import configure_logging

    _settings = load_settings()
    configure_logging(_settings)
    _function = StageFunction(_settings, "classify", [Topic.EVENTS], stage.classify)


@functions_framework.http
def classify(request: Request) -> Response:
    return _function(request)

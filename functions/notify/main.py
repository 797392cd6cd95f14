import functions_framework
from flask import Request, Response

from helmhold.server.starting import quick_start

with quick_start():
    from helmhold.model.events import Topic
    from helmhold.server.functions import StageFunction
    from helmhold.settings import load_settings
    from helmhold.wiring.logs import configure_logging
    from helmhold.wiring.notices import Notices

    _settings = load_settings()
    configure_logging(_settings)
    _notices = Notices(_settings)
    _function = StageFunction(_settings, "notify", [Topic.NOTICES], _notices.handle)


@functions_framework.http
def notify(request: Request) -> Response:
    # A scheduler calls this, because a fleet that has gone silent sends no ticks.
    if (request.method, request.path) == ("POST", "/sweep"):
        return _function.guarded(_notices.notifier.sweep)
    return _function(request)

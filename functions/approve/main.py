import functions_framework
from flask import Request, Response

from helmhold.server.starting import quick_start

with quick_start():
    from helmhold.server.clicks import answer_click
    from helmhold.settings import load_settings
    from helmhold.settings.slack import load_slack_settings
    from helmhold.wiring import approving, topics
    from helmhold.wiring.logs import configure_logging

    _settings, _config = load_settings(), load_slack_settings()
    configure_logging(_settings)
    _verifier = approving.verifier(_config)
    _stage = approving.approver(_config, topics.publisher(_settings).send)


@functions_framework.http
def approve(request: Request) -> Response:
    return answer_click(_verifier, _stage, request)

import functions_framework
from flask import Request, Response

from helmhold.server.starting import quick_start

with quick_start():
    from helmhold.server.admission import answer_admission, refuse_unverified
    from helmhold.settings import load_settings
    from helmhold.wiring import parts
    from helmhold.wiring.gate_paths import followed_paths
    from helmhold.wiring.logs import configure_logging
    from helmhold.wiring.notices import Notices

    _settings = load_settings()
    configure_logging(_settings)
    _gate = parts.gate(_settings, Notices(_settings).handle)
    _paths = followed_paths(_settings)


@functions_framework.http
def gate(request: Request) -> Response:
    return refuse_unverified(_paths, request) or answer_admission(_gate, request)

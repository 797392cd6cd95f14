import functions_framework
from flask import Request, Response

from helmhold.server.functions import handle_event
from helmhold.stages import classify as stage


@functions_framework.http
def classify(request: Request) -> Response:
    return handle_event(stage.classify, request)

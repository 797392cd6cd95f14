"""What can go wrong with a request to the API server."""

from typing import Any

from helmhold.adapters.path_secret import redacted
from helmhold.model.base import dig
from helmhold.model.errors import HelmholdError
from helmhold.model.keys import HOLD


class Unreachable(HelmholdError):
    pass


class ApiError(HelmholdError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class NotFound(ApiError):
    pass


class NotServed(NotFound):
    """The cluster has no such kind."""


class Forbidden(ApiError):
    pass


class Held(Forbidden):
    """Our own gate refused the request."""

    def __init__(self, code: int, message: str, hold: str) -> None:
        super().__init__(code, message)
        self.hold = hold


class Conflict(ApiError):
    pass


def api_error(code: int, status: Any) -> ApiError:
    message = redacted(str(dig(status, "message") or f"HTTP {code}").strip())
    match code:
        case 401:
            return Forbidden(code, f"the cluster does not accept our credentials: {message}")
        case 403 if (dig(status, "details", "group"), dig(status, "details", "kind")) == HOLD and dig(
            status, "details", "name"
        ):
            return Held(code, message, dig(status, "details", "name"))
        case 403:
            return Forbidden(code, message if "denied" in message else f"missing permission: {message}")
        case 404:
            return NotFound(code, message) if dig(status, "details", "name") else NotServed(code, message)
        case 409:
            return Conflict(code, message)
    return ApiError(code, message)

"""Settings for PagerDuty and Alertmanager."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from helmhold.settings import EnvironmentModel, Words
from helmhold.settings.slack import Secret, https_url

_ROUTING_KEY_LENGTH = 32


def _routing_key(key: SecretStr) -> SecretStr:
    # People mistake a key of PagerDuty's REST API for this one, which would only show when the first page is refused.
    if len(key.get_secret_value()) != _ROUTING_KEY_LENGTH:
        raise ValueError(f"expected the {_ROUTING_KEY_LENGTH} characters of an Events API v2 integration key")
    return key


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.query
    except ValueError:
        return False


def _base_urls(urls: list[str]) -> list[str]:
    if not all(map(_is_base_url, urls)):
        raise ValueError("expected addresses such as http://alertmanager.monitoring:9093, separated by commas")
    if any("/api/v" in url for url in urls):
        raise ValueError("leave out /api/v2/alerts, which helmhold adds")
    return urls


def _link(url: str) -> str:
    if not _is_base_url(url.partition("?")[0]) or "@" in urlsplit(url).netloc:
        raise ValueError("expected an address such as https://wiki.example.com/helmhold, with no user or password")
    return url


class PagingSettings(EnvironmentModel):
    pagerduty_routing_key: Annotated[Secret, AfterValidator(_routing_key)] | None = None
    pagerduty_url: Annotated[str, AfterValidator(https_url)] = "https://events.pagerduty.com/v2/enqueue"
    # An address can have a user and a password in it.
    alertmanager_urls: Annotated[Words, AfterValidator(_base_urls)] = Field([], repr=False)
    alertmanager_token: Secret | None = None
    runbook_url: Annotated[str, AfterValidator(_link)] | None = None
    # The name of a cluster's context in the kubeconfig of whoever is paged.
    page_context: str = "{cluster}"

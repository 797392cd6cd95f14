"""Alerts as CloudEvents, for a pager. Its URL often holds a key, so no error quotes it."""

import urllib3
from cloudevents.conversion import to_json
from cloudevents.http import CloudEvent

from helmhold.adapters.bus.cloudevent import CONTENT_TYPE
from helmhold.alerts.page_text import PageText
from helmhold.alerts.paging import wakes_somebody
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import digest
from helmhold.model.errors import BadInput, HelmholdError

_TYPE = "dev.helmhold.alert.v1"


class Webhook:
    def __init__(self, url: str, text: PageText) -> None:
        self._text = text
        self._url = url
        # Retries are off because urllib3 would log the URL. After a failure our own event is delivered again.
        self._http = urllib3.PoolManager(maxsize=8, retries=False, timeout=5)

    def send(self, update: AlertUpdate, reminder: int) -> None:
        try:
            body = _encode(self._text.completed(update), reminder)
            status = self._http.request("POST", self._url, body=body, headers={"Content-Type": CONTENT_TYPE}).status
        except urllib3.exceptions.HTTPError as error:
            raise HelmholdError(f"cannot reach HELMHOLD_WEBHOOK_URL ({type(error).__name__})") from None
        if status >= 300:
            failure = HelmholdError if status >= 500 or status in (408, 429) else BadInput
            raise failure(f"HELMHOLD_WEBHOOK_URL answered HTTP {status}")


def _encode(update: AlertUpdate, reminder: int) -> bytes:
    alert = update.alert
    attributes = {
        # A repeat has the same id, so that the receiver can drop it.
        "id": digest(update.key, update.gist, update.rank, reminder, length=32),
        "type": _TYPE,
        "source": "//helmhold.dev/notify",
        "subject": f"{update.cluster} {update.subject}".rstrip(),
        "datacontenttype": "application/json",
    }
    data = {
        "key": update.key,
        "cause": update.cause,
        "page": wakes_somebody(update),
        "reminder": reminder,
        "cluster": update.cluster,
        "namespace": update.namespace,
        "rule": update.rule,
        "status": update.status,
        "hold": update.question.hold if update.question else None,
        "title": alert.title,
        "headline": alert.headline,
        "facts": [{"label": label, "text": text} for label, text in alert.facts],
        "commands": [choice.command for choice in alert.choices],
    }
    return to_json(CloudEvent(attributes, data))

"""The stages that talk to people."""

import logging
import threading
from datetime import timedelta
from typing import TYPE_CHECKING

from helmhold.adapters.store import StateStore, Store
from helmhold.adapters.version import published_runbook
from helmhold.alerts.console import print_alert
from helmhold.alerts.notify import Notifier, Outlet
from helmhold.alerts.notify.heartbeats import Heartbeats
from helmhold.alerts.notify.once import Feed, PagingFeed
from helmhold.alerts.notify.state import Clock
from helmhold.alerts.page_text import PageText
from helmhold.alerts.webhook import Webhook
from helmhold.model.base import utc_now
from helmhold.settings import Settings
from helmhold.settings.paging import PagingSettings
from helmhold.settings.slack import SlackSettings, load_slack_settings
from helmhold.wiring.nats import state_store

if TYPE_CHECKING:
    from helmhold.alerts.approve import PublishAll
    from helmhold.alerts.notify.slack import SlackOutlet

log = logging.getLogger(__name__)


def notifier(settings: Settings, clock: Clock = utc_now, hub_store: StateStore | None = None) -> Notifier:
    config, store = load_slack_settings(), hub_store or Store(settings.store_location, create=True)
    # Pub/Sub hands out a subject's events one at a time. NATS can give two of them to two hubs at once.
    contended = hub_store is not None
    slack = _slack_outlet(config, store, clock, contended)
    paging = PagingSettings.load()
    text = PageText(paging.runbook_url or published_runbook(), paging.page_context)
    outlets = _pagers(paging, text, store, config.remind_after, clock)
    if config.webhook_url:
        webhook = Webhook(config.webhook_url.get_secret_value(), text)
        outlets.append(PagingFeed("webhook", store, webhook.send, clock, config.remind_after, contended))
    outlets.append(
        slack or Feed("console", store, lambda update, _: print_alert(update.alert), clock, contended=contended)
    )
    return Notifier(store, outlets, slack.decline if slack else None, config.silent_after, clock)


def heartbeats(settings: Settings) -> Heartbeats:
    return Heartbeats(state_store(settings), load_slack_settings().silent_after)


def listen_for_answers(
    settings: Settings, publish: "PublishAll", stop: threading.Event, clock: Clock = utc_now
) -> None:
    """In embedded mode and in a hub, take answers from Slack until `stop` is set. Returns at once."""
    config = load_slack_settings()
    if not config.slack_app_token:
        if config.slack_bot_token:
            log.warning("Slack's buttons will not work without HELMHOLD_SLACK_APP_TOKEN; answer with the CLI")
        return
    from helmhold.alerts.slack_socket import listen
    from helmhold.wiring.approving import approver

    handle = approver(config, publish, clock).handle
    args = (config.slack_app_token.get_secret_value(), config.slack_api_url, handle, stop)
    threading.Thread(target=listen, args=args, name="slack", daemon=True).start()


def _pagers(
    config: PagingSettings, text: PageText, store: StateStore, remind_after: timedelta, clock: Clock
) -> list[Outlet]:
    if not (config.pagerduty_routing_key or config.alertmanager_urls):
        return []
    # This is imported late, so that a process with no pager does not load an HTTP library for it.
    from helmhold.adapters.pagers import PagerEndpoint
    from helmhold.alerts.notify.paging import Alertmanager, PagerDuty, PagerOutlet

    pagers: list[PagerDuty | Alertmanager] = []
    if key := config.pagerduty_routing_key:
        endpoint = PagerEndpoint("PagerDuty", config.pagerduty_url, clock)
        pagers.append(PagerDuty(endpoint, key.get_secret_value(), remind_after))
    token = config.alertmanager_token.get_secret_value() if config.alertmanager_token else None
    for url in config.alertmanager_urls:
        endpoint = PagerEndpoint("Alertmanager", f"{url.rstrip('/')}/api/v2/alerts", clock, token)
        pagers.append(Alertmanager(endpoint, clock))
    return [PagerOutlet(pager, text, store, Store("memory:///"), clock) for pager in pagers]


def _slack_outlet(config: SlackSettings, store: StateStore, clock: Clock, contended: bool) -> "SlackOutlet | None":
    if not (config.slack_bot_token or config.slack_app_token):
        if config.slack_channel:
            log.warning("alerts go to the console, because HELMHOLD_SLACK_BOT_TOKEN is not set")
        return None
    if config.slack_app_token:
        # These settings are checked at start-up, so that a mistake does not stay hidden until this replica leads.
        config.required("slack_team", "to the id of the workspace that may answer")
    # slack-sdk takes a tenth of a second to load, and most users of this module need none of it.
    from helmhold.alerts.notify.poster import Poster
    from helmhold.alerts.notify.slack import SlackOutlet
    from helmhold.alerts.slack_client import Slack

    token = config.required("slack_bot_token", "to post alerts")
    channel = config.required("slack_channel", "to the channel for alerts that no route matches")
    slack = Slack(token, config.slack_api_url, lambda: clock().timestamp())
    poster = Poster(slack, channel, config.slack_routes, config.remind_after)
    return SlackOutlet(slack, poster, store, Store("memory:///"), clock, contended)

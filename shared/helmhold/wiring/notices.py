"""Passes each notice event to its two readers: the alerts and the audit log."""

from helmhold.adapters.auditlog import AuditLog
from helmhold.adapters.store import StateStore, Store
from helmhold.alerts.auditing import audit_entries
from helmhold.alerts.notify.state import Clock
from helmhold.model.base import utc_now
from helmhold.model.events import Event
from helmhold.settings import Settings
from helmhold.wiring import alerts


class Notices:
    def __init__(self, settings: Settings, clock: Clock = utc_now, hub_store: StateStore | None = None) -> None:
        self.notifier = alerts.notifier(settings, clock, hub_store)
        self._audit = AuditLog(hub_store or Store(settings.store_location, create=True))

    def handle(self, event: Event) -> list[Event]:
        """Each is done even if the other fails. Both are idempotent, so the retry harms neither."""
        try:
            return self.notifier.handle(event)
        finally:
            for entry in audit_entries(event):
                self._audit.append(entry)

"""Passes each notice event to its two readers: the alerts and the audit log."""

from helmhold.adapters.auditlog import AuditLog
from helmhold.adapters.store import Store
from helmhold.alerts.pure.auditing import audit_entries
from helmhold.model.events import Event
from helmhold.settings import Settings
from helmhold.wiring import alerts


class Notices:
    def __init__(self, settings: Settings) -> None:
        self.notifier = alerts.notifier(settings)
        self._audit = AuditLog(Store(settings.store_location, create=True))

    def handle(self, event: Event) -> list[Event]:
        """Each is done even if the other fails. Both are idempotent, so the retry harms neither."""
        try:
            return self.notifier.handle(event)
        finally:
            for entry in audit_entries(event):
                self._audit.append(entry)

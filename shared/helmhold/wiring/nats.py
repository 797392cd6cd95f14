"""NATS, from settings. Its client is imported late, because most commands and every function do without it."""

import weakref
from typing import TYPE_CHECKING

from helmhold.adapters.nats.address import NatsAddress
from helmhold.adapters.store import StateStore, Store
from helmhold.model.errors import BadInput
from helmhold.settings import Settings

if TYPE_CHECKING:
    from helmhold.adapters.nats.connection import Nats


def nats_address(settings: Settings) -> NatsAddress:
    if not settings.nats_url:
        raise BadInput("give --nats tls://HOST:PORT, or set HELMHOLD_NATS_URL")
    return NatsAddress.parse(settings.nats_url.get_secret_value(), settings.nats_tls)


def connect_to_nats(settings: Settings, name: str) -> "Nats":
    from helmhold.adapters.nats.connection import Nats

    return Nats(nats_address(settings), name)


def state_store(settings: Settings) -> StateStore:
    """Where a command finds the heartbeats and the audit log: in the given store, or else in a hub's NATS."""
    if settings.store or not settings.nats_url:
        return Store(settings.store_location)
    from helmhold.adapters.nats.store import NatsStore

    store = NatsStore(nats := connect_to_nats(settings, "cli"))
    weakref.finalize(store, nats.close)
    return store

"""Keeps an Intent's status current. The Hold's own loop is what uses an Intent."""

import contextlib

from helmhold.adapters.holds import Holds
from helmhold.adapters.intents import set_intent_status
from helmhold.adapters.kubernetes import Conflict, NotFound
from helmhold.gate.attempts.requests import releases_named
from helmhold.holds.intent_status import status_of
from helmhold.model.intent_state import WrittenIntent, install_id
from helmhold.model.keys import ObjectKey
from helmhold.releases.reader import ClusterReader, GuardedCluster, despite_broken_manifests


def settle_intent(cluster: GuardedCluster, holds: Holds, key: ObjectKey) -> None:
    if not (obj := cluster.kube.get(key)):
        return
    written, reader = WrittenIntent.of(obj), ClusterReader(cluster)
    # The Holds are read last, or a release that this Intent has just let go would seem to have gone without it.
    releases = despite_broken_manifests(lambda: releases_named(reader, written.intent)) if written else []
    status = status_of(written, list(map(install_id, releases)), holds.with_intent_uses(), reader.now)
    # A write that gets in between brings an event of its own.
    with contextlib.suppress(Conflict, NotFound):
        set_intent_status(
            cluster.kube, obj, status.model_copy(update={"observed_generation": obj["metadata"]["generation"]})
        )

"""The adapters and stages, each built from settings."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from pyrage.x25519 import Identity, Recipient

from helmhold.adapters import metrics
from helmhold.adapters.agekeys import create_key_file, parse_recipients, read_identities
from helmhold.adapters.auditlog import AuditLog
from helmhold.adapters.bus.queues import Publish
from helmhold.adapters.cluster_key import ClusterKey
from helmhold.adapters.holds import Holds
from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.records import Records
from helmhold.adapters.registration import NotRegistered, registered_as
from helmhold.adapters.store import Store
from helmhold.gate.gate import Gate
from helmhold.gate.saving import SecretSaver
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.releases.reader import GuardedCluster
from helmhold.remediate.remediator import Remediator
from helmhold.settings import Settings
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.own_archive import OwnSnapshots
from helmhold.snapshots.secret_archive import SecretArchive
from helmhold.wiring.clusters import kube
from helmhold.wiring.nats import state_store

# In each of the gate's two lanes. They mostly wait on the API server, and on reads that they share.
GATE_THREADS = 64

# Short enough for a second try to fit in the webhook's timeout.
_GATE_READ_SECONDS = 4


def holds(client: Kube) -> Holds:
    return Holds(client)


def guarded_cluster(settings: Settings, client: Kube | None = None) -> GuardedCluster:
    policy, client = settings.load_policy(), client or kube(settings)
    return GuardedCluster(settings.cluster or client.context, client, Records(client), policy)


def registered_cluster(client: Kube) -> GuardedCluster:
    name, policy = registered_as(client)
    return GuardedCluster(name, client, Records(client), policy)


def cluster_as_registered(settings: Settings, client: Kube | None = None) -> GuardedCluster:
    """With the name and policy that its gate has or, once helmhold has been removed, with those of the settings."""
    client = client or kube(settings)
    # Restoring a history takes no right to read helmhold's own registration.
    with contextlib.suppress(Forbidden, NotRegistered):
        found = registered_cluster(client)
        return replace(found, name=settings.cluster or found.name)
    return guarded_cluster(settings, client)


def cluster_name(client: Kube) -> str:
    """As its gate calls it or, where there is none to ask, as the kubeconfig does."""
    try:
        return registered_as(client)[0]
    except HelmholdError:
        return client.context


def gate(settings: Settings, publish: Publish) -> Gate:
    # Its own pool, so that no other stage can keep it waiting for a connection.
    client = Kube(connect(settings.context), _GATE_READ_SECONDS, 2 * GATE_THREADS)
    client.on_request = metrics.GATE_READS.inc
    return Gate(guarded_cluster(settings, client), publish)


def remediator(settings: Settings) -> Remediator:
    cluster = guarded_cluster(settings)
    return Remediator(cluster, own_snapshots(settings, cluster.kube), settings.retention)


def give_store(gate: Gate, settings: Settings) -> None:
    """For a gate in a process that takes snapshots too."""
    # The key is read with a client of its own, because the gate's is for requests that somebody waits for.
    cluster, snapshots = gate.cluster, own_snapshots(settings, kube(settings))
    gate.saver = SecretSaver(cluster, SecretArchive(cluster.name, snapshots, settings.retention))


def audit_log(settings: Settings) -> AuditLog:
    return AuditLog(state_store(settings))


def snapshot_reader(settings: Settings) -> Snapshots:
    return Snapshots(Store(settings.store_location))


def snapshot_writer(settings: Settings) -> Snapshots:
    return Snapshots(Store(settings.store_location, create=True), recipients(settings))


def own_snapshots(settings: Settings, client: Kube) -> OwnSnapshots:
    return OwnSnapshots(Store(settings.store_location, create=True), recipients(settings), ClusterKey(client))


def identities(settings: Settings) -> list[Identity]:
    return read_identities(settings.key_path)


def recipients(settings: Settings) -> list[Recipient]:
    return parse_recipients(settings.recipients) or [identity.to_public() for identity in identities(settings)]


def ensure_key(settings: Settings, say: Callable[[str], None]) -> None:
    # A named key file that is missing is a mistake, not a first use.
    if not settings.recipients and not settings.key_file and not settings.key_path.exists():
        if Snapshots(Store(settings.store_location, create=True)).names():
            raise BadInput(
                f"the snapshot key {settings.key_path} is missing, and only it opens the snapshots in "
                f"{settings.store_location}. Put your copy back, or name it with --key-file. If it is lost for good, "
                "start with an empty --store, and a new key is made."
            )
        create_key_file(settings.key_path)
        say(
            f"Created the snapshot key {settings.key_path}\n"
            "Keep a copy away from this machine and from the cluster: without it no snapshot can be restored."
        )

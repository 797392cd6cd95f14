"""How the API server reaches the process: alone at a URL, or as one of the replicas behind a Service."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from helmhold.adapters.certificates import issue_certificate
from helmhold.adapters.lease import campaign
from helmhold.adapters.manifests import GateAddress
from helmhold.adapters.registration import chart_owner, is_owned_by, leads_to, register
from helmhold.installation.takeover import refuse_to_take_over
from helmhold.model.base import Json
from helmhold.model.errors import BadInput, HelmholdError
from helmhold.model.text import path_segment
from helmhold.releases.reader import GuardedCluster
from helmhold.server.tls import write_pem
from helmhold.settings import Settings
from helmhold.settings.incluster import InCluster, load_in_cluster
from helmhold.wiring import clusters, replica

log = logging.getLogger(__name__)

Lead = Callable[[threading.Event], None]


class Placement(Protocol):
    listen_on: tuple[str, int]
    pem: Path
    drain_seconds: float
    removal: str

    def check_is_vacant(self, cluster: GuardedCluster) -> None:
        """Raises if registering would take the webhooks from another installation."""

    def register(self, cluster: GuardedCluster) -> None:
        """Write the certificate to `pem`, and register webhooks that trust it."""

    def is_ours(self, configuration: Json) -> bool:
        """Whether a live webhook configuration still belongs to this installation. Ask only after `register`."""

    def start(self, lead: Lead, stopping: threading.Event) -> None:
        """Returns at once."""


def placement_of(settings: Settings) -> Placement:
    replicas = load_in_cluster()
    return Replica(settings, replicas) if replicas.service else Alone(settings)


class Alone:
    drain_seconds = 0.0
    removal = "The webhooks stay registered when this process stops; `helmhold teardown` removes them."

    def __init__(self, settings: Settings) -> None:
        if not settings.gate_url:
            raise BadInput(
                "give --gate-url https://HOST:PORT, the address at which the API server reaches this process"
            )
        self._url, self._exempt = settings.gate_url, settings.exempt_namespaces
        self._host, _ = _host_and_port(self._url, "--gate-url")
        self.listen_on = listen_address(settings)
        self.pem = settings.state_dir.expanduser() / f"gate-{path_segment(self._host)}.pem"

    def check_is_vacant(self, cluster: GuardedCluster) -> None:
        refuse_to_take_over(cluster.kube, self._address(), cluster.policy.mode, None)

    def register(self, cluster: GuardedCluster) -> None:
        self._registered = self._address()
        register(cluster.kube, cluster.name, self._registered, cluster.policy)

    def is_ours(self, configuration: Json) -> bool:
        return leads_to(configuration, self._registered)

    def _address(self) -> GateAddress:
        return GateAddress({"url": self._url}, self._certificate(), self._exempt)

    def start(self, lead: Lead, stopping: threading.Event) -> None:
        lead(stopping)

    def _certificate(self) -> bytes:
        """The certificate is kept between runs, so that the registered webhooks trust a restarted gate at once."""
        marker = b"-----BEGIN CERTIFICATE-----"
        try:
            if not self.pem.exists():
                write_pem(self.pem, issue_certificate([self._host]))
            return marker + self.pem.read_bytes().partition(marker)[2]
        except OSError as error:
            raise BadInput(f"cannot keep the gate's certificate in {self.pem.parent}: {error.strerror}") from None


class Replica:
    removal = "Uninstalling the chart removes the webhooks."

    def __init__(self, settings: Settings, replicas: InCluster) -> None:
        self._settings = settings
        self._replicas = replicas
        self._service = service = replicas.address()
        self._hosts = [service.host]
        self._location: Json = {"service": {"namespace": service.namespace, "name": service.name, "port": service.port}}
        if settings.gate_url:
            self._hosts.append(_host_and_port(settings.gate_url, "--gate-url")[0])
            self._location = {"url": settings.gate_url}
        self._owner: Json = {}
        self.listen_on = listen_address(settings)
        self.pem = settings.state_dir.expanduser() / "gate.pem"
        self.drain_seconds = replicas.drain_seconds

    def check_is_vacant(self, cluster: GuardedCluster) -> None:
        refuse_to_take_over(
            cluster.kube, GateAddress(self._location, b""), cluster.policy.mode, chart_owner(cluster.kube)
        )

    def register(self, cluster: GuardedCluster) -> None:
        namespace = self._service.namespace
        self._owner = chart_owner(cluster.kube)
        if len(names := [history.ref.name for history in cluster.records.find(namespace)]) > 1:
            log.warning("helmhold's namespace %s is not protected, and has releases %s", namespace, ", ".join(names))
        self._keyring = replica.keyring(cluster.kube, self._replicas, self._owner, self._hosts).sync()
        write_pem(self.pem, self._keyring.current)
        # Our own namespace is exempt, so that a gate that is down never blocks its own repair or removal.
        address = GateAddress(self._location, self._keyring.bundle, [namespace, *self._settings.exempt_namespaces])
        register(cluster.kube, cluster.name, address, cluster.policy, self._owner)

    def is_ours(self, configuration: Json) -> bool:
        return is_owned_by(configuration, self._owner)

    def start(self, lead: Lead, stopping: threading.Event) -> None:
        lease = replica.lease(self._settings, self._replicas, self._owner)
        threading.Thread(target=campaign, args=(lease, lead, stopping), name="lease", daemon=True).start()
        threading.Thread(target=self._follow_keyring, args=(stopping,), name="certificate", daemon=True).start()

    def _follow_keyring(self, stopping: threading.Event) -> None:
        shared = replica.keyring(clusters.kube(self._settings), self._replicas, self._owner, self._hosts)
        while not stopping.is_set():
            try:
                self._keyring = shared.sync(self._keyring)
                if self.pem.read_bytes() != self._keyring.current.pem:
                    write_pem(self.pem, self._keyring.current)
                    log.info("serving a new certificate, valid until %s", self._keyring.current.expires.date())
            except Exception as error:
                log.warning("certificate: %s", error, exc_info=not isinstance(error, HelmholdError))
            stopping.wait(self._replicas.certificate_check_seconds)


def listen_address(settings: Settings) -> tuple[str, int]:
    if settings.listen:
        return _host_and_port(f"https://{settings.listen}", "--listen")
    if settings.gate_url:
        return _host_and_port(settings.gate_url, "--gate-url")
    raise BadInput("with HELMHOLD_SERVICE, give --listen HOST:PORT, the address to which the Service forwards")


def _host_and_port(url: str, flag: str) -> tuple[str, int]:
    try:
        address = urlsplit(url)
        if address.scheme == "https" and address.hostname and address.hostname.isascii():
            return address.hostname, address.port or 443
    except ValueError:
        pass
    raise BadInput(f"{flag} must look like {'https://' if flag == '--gate-url' else ''}127.0.0.1:8443")

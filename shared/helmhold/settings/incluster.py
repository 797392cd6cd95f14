"""Settings of replicas that run in the cluster, behind a Service. The chart sets them."""

import re
from dataclasses import dataclass

from pydantic import Field

from helmhold.model.errors import BadInput
from helmhold.settings import LONGEST_INTERVAL, EnvironmentModel

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SHARED_NAMESPACES = ("default", "kube-system")


@dataclass(frozen=True)
class ServiceAddress:
    namespace: str
    name: str
    port: int

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.name}.{self.namespace}.svc"


class InCluster(EnvironmentModel):
    # The format is NAMESPACE/NAME[:PORT]. The settings below apply only when this one is set.
    service: str | None = None
    lease_seconds: int = Field(15, ge=2, le=LONGEST_INTERVAL)
    # How long a stopping replica goes on serving, while the Service learns that it is leaving.
    drain_seconds: float = Field(10, ge=0, le=LONGEST_INTERVAL)
    certificate_days: int = Field(365, ge=1, le=3650)
    certificate_check_seconds: float = Field(20, gt=0, le=600)

    def address(self) -> ServiceAddress:
        match = re.fullmatch(rf"({_LABEL})/({_LABEL})(?::([0-9]{{1,5}}))?", self.service or "")
        if not match or not 0 < (port := int(match[3] or 443)) < 2**16:
            raise BadInput("HELMHOLD_SERVICE must look like NAMESPACE/NAME or NAMESPACE/NAME:PORT")
        if match[1] in _SHARED_NAMESPACES:
            raise BadInput(f"give helmhold a namespace of its own: nothing else in {match[1]} would be protected")
        return ServiceAddress(match[1], match[2], port)


def load_in_cluster() -> InCluster:
    return InCluster.load()

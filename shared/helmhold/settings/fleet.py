"""How central remediate reaches each cluster: HELMHOLD_CLUSTERS, as inline YAML or JSON."""

import re
from typing import Annotated, Self

import yaml
from pydantic import ConfigDict, StringConstraints, TypeAdapter, ValidationError, model_validator

from helmhold.model.base import Model, first_problem
from helmhold.model.errors import BadInput
from helmhold.model.yamltext import load_yaml_documents, yaml_problem

_MEMBERSHIP = re.compile(r"projects/[a-z0-9-]+/locations/([a-z0-9-]+)/(?:gkeM|m)emberships/[a-z0-9-]+")


class ClusterAccess(Model):
    model_config = ConfigDict(extra="forbid")

    kubeconfig: str | None = None
    context: str | None = None
    # These two are sent a Google access token, so they can name only Google's hosts.
    gke_endpoint: Annotated[str, StringConstraints(pattern=r"^[a-z0-9.-]+\.gke\.goog$")] | None = None
    connect_gateway: Annotated[str, StringConstraints(pattern=f"^{_MEMBERSHIP.pattern}$")] | None = None

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if sum(bool(way) for way in (self.kubeconfig, self.gke_endpoint, self.connect_gateway)) != 1:
            raise ValueError("give exactly one of kubeconfig, gkeEndpoint and connectGateway")
        return self

    @property
    def google_url(self) -> str | None:
        if membership := _MEMBERSHIP.fullmatch(self.connect_gateway or ""):
            region = "" if membership[1] == "global" else f"{membership[1]}-"
            return f"https://{region}connectgateway.googleapis.com/v1/{self.connect_gateway}"
        return f"https://{self.gke_endpoint}" if self.gke_endpoint else None


def parse_clusters(text: str) -> dict[str, ClusterAccess]:
    try:
        return TypeAdapter(dict[str, ClusterAccess]).validate_python(next(iter(load_yaml_documents(text)), {}))
    except yaml.YAMLError as error:
        raise BadInput(f"HELMHOLD_CLUSTERS is not YAML: {yaml_problem(error)}") from None
    except ValidationError as error:
        raise BadInput(f"HELMHOLD_CLUSTERS: {first_problem(error)}") from None

"""Importing this does the work that every helmhold would repeat after its fork, which is most of what a start costs."""

import anyio._backends._asyncio  # noqa: F401
import uvicorn.protocols.http.auto  # noqa: F401
from pydantic import BaseModel

import helmhold.cli.install
import helmhold.server.process
import helmhold.wiring.embedded  # noqa: F401
from helmhold.adapters.manifests import manifest
from helmhold.model.text import quantity_bytes


def _build_validators(parent):
    """helmhold's models put that off until their first use."""
    for model in parent.__subclasses__():
        if model.__module__.startswith("helmhold."):
            model.model_rebuild()
        _build_validators(model)


_build_validators(BaseModel)
# Its first call imports the Kubernetes client.
quantity_bytes("1Gi")
for name in ("crd", "intents", "blocks", "policies", "webhooks"):
    manifest(name)

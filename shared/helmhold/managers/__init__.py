"""The tools that drive Helm, one pure module each. To add one, list it here."""

from helmhold.managers.base import Manager
from helmhold.managers.flux import Flux
from helmhold.model.keys import Kind

MANAGERS: dict[Kind, Manager] = {manager.kind: manager for manager in (Flux(),)}

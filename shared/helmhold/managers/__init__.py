"""The tools that drive Helm, each in a package of its own with no effects. To add one, list it here."""

from helmhold.managers.base import Manager
from helmhold.managers.flux import Flux
from helmhold.managers.k3s import K3s
from helmhold.managers.sveltos import Sveltos
from helmhold.model.keys import Kind

MANAGERS: dict[Kind, Manager] = {manager.kind: manager for manager in (Flux(), K3s(), Sveltos())}

"""The tools that drive Helm, each in a package of its own with no effects. To add one, list it here."""

from helmhold.managers.applier import Applier
from helmhold.managers.argocd import ArgoCd
from helmhold.managers.base import Manager
from helmhold.managers.deployer import Deployer
from helmhold.managers.fleet import Fleet
from helmhold.managers.flux import Flux
from helmhold.managers.flux.kustomization import Kustomization
from helmhold.managers.k3s import K3s
from helmhold.managers.pruner import Pruner
from helmhold.managers.sveltos import Sveltos
from helmhold.model.keys import Kind

MANAGERS: dict[Kind, Manager] = {manager.kind: manager for manager in (Flux(), K3s(), Sveltos(), ArgoCd())}
# Those that write no Helm records are looked for only where an object bears their mark.
APPLIERS = {kind: manager for kind, manager in MANAGERS.items() if isinstance(manager, Applier)}
HELM_MANAGERS = {kind: manager for kind, manager in MANAGERS.items() if kind not in APPLIERS}
DEPLOYERS: tuple[Deployer, ...] = (Fleet(),)
PRUNERS: dict[Kind, Pruner] = {pruner.kind: pruner for pruner in (Kustomization(),)}

"""A question that a Hold has passed on to the clusters that have its releases, where the loss can be seen."""

from helmhold.model.base import Model
from helmhold.model.keys import ObjectKey


class KubeconfigRef(Model):
    """Where a manager's controller finds its credentials for another cluster."""

    secret: ObjectKey
    # The keys of the Secret to try, in order. None of them means whichever it has.
    keys: tuple[str, ...] = ()


class ReferredHold(Model):
    cluster: str
    hold: str
    kubeconfig: KubeconfigRef
    is_answered: bool = False


class Referral(Model):
    holds: tuple[ReferredHold, ...] = ()
    # Why a cluster could not be asked. The Hold then needs an answer of its own.
    problem: str | None = None

"""What only some managers can do. A manager inherits the roles that it has, and a caller asks with `isinstance`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar

from helmhold.managers.base import Installed, Lookup, Manager, Orphan, Risk, Weakness
from helmhold.model.base import Json
from helmhold.model.case import Rule
from helmhold.model.keys import KubeconfigRef, ObjectKey, Related
from helmhold.model.migration import Destination
from helmhold.model.record import Record, RecordHead

# The functions' cold start must not pay for reading charts.
if TYPE_CHECKING:
    from helmhold.charts.toggles import UpgradePreview


class Reinstalling(Manager):
    """Its controller can decide to uninstall by itself, as after a failed upgrade."""

    # The causes for which its uninstall deletes nothing, and so goes on to purge the records even when refused.
    misdirected_uninstalls: ClassVar[tuple[Rule, ...]] = ()

    @abstractmethod
    def is_acting(self, obj: Json, user: str, record_writer: str) -> bool:
        """Whether a write to a Helm record comes from this object's controller."""

    @abstractmethod
    def explain_uninstall(self, obj: Json, installed: Installed, related: Related, failed: bool) -> Risk | None:
        """Why the controller itself is uninstalling, when `risks` shows nothing."""


class Orphaning(Manager):
    """It can leave a release running with no manager."""

    @abstractmethod
    def orphans(self, before: Json, after: Json | None) -> list[Orphan]:
        """The releases that a change, or with no `after` a deletion, leaves without a manager."""

    @abstractmethod
    def left_its_trace(self, head: RecordHead, body: bytes) -> bool:
        """Whether a record was written by this kind of manager."""


class Pruning(Manager):
    """Its tool also applies objects from Git, and prunes those that leave it."""

    @abstractmethod
    def applier_of(self, obj: Json) -> ObjectKey | None:
        """The object of this tool that applies `obj` from Git and prunes it. `obj` can be of any kind."""

    @abstractmethod
    def acts_as(self, applier: Json, user: str) -> bool:
        """Whether that is the user in whose name the applier writes and prunes."""

    @abstractmethod
    def has_stopped_pruning(self, applier: Json, obj: Json, requester: str) -> bool:
        """Whether the refused delete was the applier's prune, and the object has since come back to Git."""

    @abstractmethod
    def may_bring_intent(self, applier: Json, peers: Callable[[], Iterable[Json]], is_pruning: bool) -> bool:
        """Whether more of its commit is still to be applied. `peers` reads every object of the applier's kind."""


class DeployingRemotely(Manager):
    """Its releases can be in another cluster, to which a Hold is then referred."""

    @abstractmethod
    def kubeconfig(self, obj: Json, related: Related) -> KubeconfigRef | None:
        """For releases in another cluster. None unless the controller's credentials for it are in a Secret."""


class Scannable(Manager):
    """It has settings of its own for `scan` to look at."""

    @abstractmethod
    def weaknesses(self, obj: Json, related: Related) -> Iterable[Weakness]:
        """Settings that turn a failure into an uninstall, or that do not do what they seem to."""


class Previewing(Manager):
    """Its next chart and values can be read before Helm runs, to warn of a subchart that goes."""

    # A change to one of these public fields says that an upgrade may be coming.
    upgrade_signs: ClassVar[tuple[tuple[str, ...], ...]]

    @abstractmethod
    def chart_source(self, obj: Json, related: Related) -> Json | None:
        """The object whose artifact is the chart that the manager will use next."""

    @abstractmethod
    def preview_upgrade(self, obj: Json, lookup: Lookup, running: Record, body: Json) -> "UpgradePreview | None":
        """The coming upgrade, if it may switch a subchart. `body` is the whole of the running record."""


class Migrating(Manager):
    """`migrate` can carry out a change of its target."""

    # Whether such a change, left alone, uninstalls the old release.
    retarget_uninstalls: ClassVar[bool]

    @abstractmethod
    def destination(self, obj: Json) -> Destination:
        """Where the spec wants the release."""

    def drift_exemption(self) -> dict[str, str]:
        """The annotations that keep it from setting a live object back to what Helm's record has."""
        return {}

    def signs_of_work(self, obj: Json) -> list[ObjectKey]:
        """The objects that its controller makes when it starts, and removes when it sees the pause."""
        return []

    @abstractmethod
    def is_at_rest(self, obj: Json, related: Related) -> bool:
        """Whether its controller has seen the pause, and has ended all that it began before. A pause stops only the
        next attempt, and nothing limits how long the present one takes."""


class Remembering(Migrating):
    """Its status says which release it has installed, so `migrate` has to rewrite that too."""

    @abstractmethod
    def migration_blocker(self, obj: Json) -> str | None:
        """Why this object's release cannot be migrated, although others of its kind can."""

    @abstractmethod
    def status_for_migration(self, saved: Json, keeps_release: bool, obj: Json) -> Json:
        """The status with which the manager acts on its spec with no uninstall. It either forgets the old release or,
        with `keeps_release`, finds that release's records at the destination."""

    @abstractmethod
    def status_to_write(self, wanted: Json, obj: Json) -> Json:
        """The wanted status, with the fields that `is_at_rest` goes by left as the controller wrote them."""

    @abstractmethod
    def is_ready(self, obj: Json) -> bool:
        """Whether it has acted on its present spec, and succeeded."""


class Twinning(Remembering):
    """Renaming the object itself makes a twin, which installs an empty release. `migrate` can give that the data."""

    @abstractmethod
    def is_made_like(self, obj: Json, other: Json) -> bool:
        """Whether both install the same chart from the same source, and the same applier or writer made them."""

    @abstractmethod
    def has_values_of(self, obj: Json, other: Json) -> bool:
        """Whether both give the chart the same values, but for their own names."""

"""What a migration knows of the cluster, and what it can do to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from helmhold.managers.base import Managed
from helmhold.migrate.passwords import RenderedSecrets
from helmhold.model.base import Json
from helmhold.model.history import History
from helmhold.model.keys import ObjectKey
from helmhold.model.migration import Outline
from helmhold.writing.steps import Step


@dataclass(frozen=True)
class MigrationFacts:
    managed: Managed | None
    # The id of another Hold that keeps the manager paused.
    pause_keeper: str | None = None
    old: History | None = None
    new: History | None = None
    # The old release's whole records, while they are being copied.
    old_records: Sequence[Json] = field(default=(), repr=False)
    # Whichever of the objects that the migration names exist now.
    live: Mapping[ObjectKey, Json] = field(default_factory=dict, repr=False)
    # The new release's manifest, once the gate has seen it.
    outline: Outline | None = None
    # The manifest that the manager has really deployed since.
    installed: Outline | None = None
    # The Secrets of the newest revision that it has begun since, deployed or not.
    rendered: RenderedSecrets | None = None
    # Those of the deployed objects that have to become Ready.
    workloads: Sequence[ObjectKey] = ()
    can_run_pods: bool = True
    # Where `managed` is a twin: the Hold's own manager, whose place it takes.
    retiring: Managed | None = None


@dataclass(frozen=True)
class Note:
    """Write these fields of the Hold's status."""

    fields: dict[str, object]


@dataclass(frozen=True)
class MakePlan:
    outline: Outline


@dataclass(frozen=True)
class SaveRelease:
    """Take the snapshot from which `undo` would bring the old release back."""


@dataclass(frozen=True)
class SaveTwin:
    """Take a snapshot of what a twin has installed, above all of the Secrets that open its volumes."""


# A migration writes to the cluster with the shared steps. The others keep its own progress in its Hold.
MigrationStep = Step | Note | MakePlan | SaveRelease | SaveTwin
